#pragma once

#include <span>

#include "kiln/runtime/vulkan/device.h"
#include "kiln/schema/executable_generated.h"

namespace kiln::vulkan {

/// An image's shaders, as the driver has compiled them. What it makes of them is kept for later processes.
class Pipelines {
 public:
  Pipelines(const Device& device, const fb::Image& image, std::span<const std::byte> code);

  VkPipeline operator[](size_t kernel) const { return pipelines_[kernel]; }

 private:
  std::vector<Owned<VkPipeline, vkDestroyPipeline>> pipelines_;
};

}  // namespace kiln::vulkan
