// VK_KHR_cooperative_matrix, which is newer than Debian's headers.
#pragma once

#include <vulkan/vulkan.h>

#include <set>
#include <string>

namespace kiln::vulkan {

inline constexpr const char* matrix_extension = "VK_KHR_cooperative_matrix";

struct MatrixFeatures {
  VkStructureType type = static_cast<VkStructureType>(1000506000);
  void* next = nullptr;
  VkBool32 has_matrices = VK_FALSE;
  VkBool32 has_robust_access = VK_FALSE;
};

/// The multiplications of f16 and of i8 that a device with the extension has, as images name them.
std::set<std::string> matrix_shapes_of(VkInstance instance, VkPhysicalDevice device);

}  // namespace kiln::vulkan
