#pragma once

#include "kiln/runtime/gpu/gpu.h"
#include "kiln/runtime/vulkan/instance.h"

namespace kiln::vulkan {

struct DeviceChoice {
  const PhysicalDevice& device;
  uint32_t image;
};

/// Of the devices that the request allows and that can run the program, a discrete GPU comes before an
/// integrated one, and software last. Throws a Failure that says what each lacks.
DeviceChoice choose_device(const loader::GpuRequest& request);

/// Whether a segment is uploaded when the program is loaded.
bool holds_resident_weights(const fb::Executable& program, uint32_t segment);

}  // namespace kiln::vulkan
