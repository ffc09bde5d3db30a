// Watches what libkiln_vulkan.so asks of the driver, and can make the device seem to be another or to fail.
// What it says of the device must be set before the process first starts Vulkan.
#pragma once

#pragma GCC visibility push(default)
#include <vulkan/vulkan.h>
#pragma GCC visibility pop

#include <atomic>
#include <optional>
#include <vector>

namespace kiln {

struct Driver {
  // What has been asked of it.
  std::atomic<int> recordings = 0, barriers = 0, dispatches = 0, submissions = 0;
  std::atomic<uint64_t> copied_bytes = 0, device_bytes = 0, peak_device_bytes = 0, cache_bytes_given = 0;

  std::vector<uint32_t> latest_shader;

  std::optional<VkPhysicalDeviceType> device_type;
  bool lacks_f64 = false;
  bool keeps_subnormals = false;
  std::optional<uint64_t> heap_bytes;
  /// Allocations of device memory fail beyond this total.
  uint64_t free_bytes = UINT64_MAX;
  bool loses_device = false;
};

inline Driver driver;

}  // namespace kiln
