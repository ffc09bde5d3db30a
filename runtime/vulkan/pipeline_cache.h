#pragma once

#include <span>

#include "kiln/runtime/vulkan/device.h"

namespace kiln::vulkan {

/// What one driver has made of one image, in a file of the user's cache folder. A file that cannot be read or
/// written only costs time.
class PipelineCache {
 public:
  PipelineCache(const Device& device, std::span<const std::byte> image);

  VkPipelineCache handle() const { return cache_; }
  /// Writes the file if the driver has added to it.
  void save() const;

 private:
  const Device& device_;
  std::string path_;  // empty if there is no such folder
  size_t saved_bytes_ = 0;
  Owned<VkPipelineCache, vkDestroyPipelineCache> cache_;
};

}  // namespace kiln::vulkan
