#pragma once

#include <array>

#include "kiln/runtime/vulkan/cooperative_matrices.h"

namespace kiln::vulkan {

/// The chain of structures in which a device says what it has, and is told what to turn on.
struct Features {
  struct Named {
    const char* name;
    VkBool32* flag;
    bool is_needed_by_all;  // otherwise an image lists it
  };

  explicit Features(bool with_matrices) { v13.pNext = with_matrices ? &matrices : nullptr; }
  Features(const Features&) = delete;
  Features& operator=(const Features&) = delete;

  /// All that Kiln's shaders use, apart from the matrices.
  std::array<Named, 11> used() {
    return {{{"shaderInt64", &core.features.shaderInt64, true},
             {"bufferDeviceAddress", &v12.bufferDeviceAddress, true},
             {"vulkanMemoryModel", &v12.vulkanMemoryModel, true},
             {"computeFullSubgroups", &v13.computeFullSubgroups, true},
             {"shaderIntegerDotProduct", &v13.shaderIntegerDotProduct, true},
             {"shaderFloat64", &core.features.shaderFloat64, false},
             {"shaderFloat16", &v12.shaderFloat16, false},
             {"shaderInt16", &core.features.shaderInt16, false},
             {"shaderInt8", &v12.shaderInt8, false},
             {"storageBuffer16BitAccess", &v11.storageBuffer16BitAccess, false},
             {"storageBuffer8BitAccess", &v12.storageBuffer8BitAccess, false}}};
  }

  MatrixFeatures matrices;
  VkPhysicalDeviceVulkan13Features v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, &v13};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &v12};
  VkPhysicalDeviceFeatures2 core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v11};
};

}  // namespace kiln::vulkan
