#pragma once

#include <set>
#include <string>

#include "kiln/os/forks.h"
#include "kiln/runtime/vulkan/calls.h"

namespace kiln::vulkan {

/// What one of the machine's devices offers.
struct PhysicalDevice {
  PhysicalDevice(VkInstance instance, VkPhysicalDevice handle);

  std::string name() const { return properties.deviceName; }
  bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
  /// Of the largest heap that is the device's own.
  uint64_t memory_bytes() const;

  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  uint32_t subgroup_size = 0, queue_family = 0, timestamp_bits = 0;
  uint64_t largest_allocation = 0;
  /// What every image needs and it lacks; empty if there is nothing.
  std::vector<std::string> shortcomings;
  /// What only some images need and it has.
  std::set<std::string> features;
  bool has_matrices = false;
  bool can_keep_subnormals = false;  // of f32
};

/// This process's connection to Vulkan. It lasts until the process ends, since drivers take a long time to
/// start and do not all survive being unloaded.
class Instance {
 public:
  /// Throws if there is no driver.
  static const Instance& get();

  const std::vector<PhysicalDevice>& devices() const { return devices_; }
  /// A driver's threads and mappings do not pass to a forked child.
  bool is_of_this_process() const { return process_ == this_process(); }
  /// With KILN_VULKAN_VALIDATION=1, throws the first message that Khronos's layers have given since the last
  /// call.
  static void expect_no_complaint();

 private:
  Instance();

  ProcessId process_ = this_process();
  VkInstance handle_ = VK_NULL_HANDLE;
  std::vector<PhysicalDevice> devices_;
};

}  // namespace kiln::vulkan
