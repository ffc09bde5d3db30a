#include "kiln/runtime/vulkan/cooperative_matrices.h"

#include "kiln/runtime/vulkan/calls.h"

namespace kiln::vulkan {
namespace {

enum Component : uint8_t { f16 = 0, f32 = 1, i8 = 3, i32 = 5 };
constexpr uint32_t subgroup_scope = 3;

struct Multiplication {
  VkStructureType type = static_cast<VkStructureType>(1000506001);
  void* next = nullptr;
  uint32_t rows = 0, columns = 0, depth = 0;
  uint32_t first = 0, second = 0, sums = 0, result = 0;  // Components
  VkBool32 saturates = VK_FALSE;
  uint32_t scope = 0;

  bool is_of(Component operands, Component wide) const {
    return first == operands && second == operands && sums == wide && result == wide &&
           saturates == VK_FALSE && scope == subgroup_scope;
  }
};

}  // namespace

std::set<std::string> matrix_shapes_of(VkInstance instance, VkPhysicalDevice device) {
  const auto list = reinterpret_cast<VkResult (*)(VkPhysicalDevice, uint32_t*, Multiplication*)>(
      vkGetInstanceProcAddr(instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  std::set<std::string> shapes;
  if (!list) return shapes;
  for (const Multiplication& each : enumerate<Multiplication>(list, device))
    if (each.is_of(f16, f32) || each.is_of(i8, i32))
      shapes.insert(concat(
          {"matrix-", each.first == f16 ? "f16-" : "i8-", each.rows, "x", each.columns, "x", each.depth}));
  return shapes;
}

}  // namespace kiln::vulkan
