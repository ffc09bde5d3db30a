#include "kiln/runtime/vulkan/instance.h"

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <span>
#include <utility>

#include "kiln/exec_format/shader_abi.h"
#include "kiln/runtime/vulkan/features.h"

namespace kiln::vulkan {
namespace {

std::mutex complaint_mutex;
std::string first_complaint;

VkBool32 note_complaint(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                        VkDebugUtilsMessageTypeFlagsEXT /*type*/,
                        const VkDebugUtilsMessengerCallbackDataEXT* data, void* /*user_data*/) {
  const std::scoped_lock lock(complaint_mutex);
  if (first_complaint.empty()) first_complaint = data->pMessage;
  return VK_FALSE;
}

bool validates() {
  static const char* setting = std::getenv("KILN_VULKAN_VALIDATION");
  return setting && std::string_view(setting) == "1";
}

VkInstance create_instance() {
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Kiln", .apiVersion = VK_API_VERSION_1_3};
  const char *layer = "VK_LAYER_KHRONOS_validation", *extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
  const VkValidationFeatureEnableEXT of_barriers =
      VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  const VkValidationFeaturesEXT checks{.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                       .enabledValidationFeatureCount = 1,
                                       .pEnabledValidationFeatures = &of_barriers};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                  .pNext = validates() ? &checks : nullptr,
                                  .pApplicationInfo = &application,
                                  .enabledLayerCount = validates() ? 1U : 0U,
                                  .ppEnabledLayerNames = &layer,
                                  .enabledExtensionCount = validates() ? 1U : 0U,
                                  .ppEnabledExtensionNames = &extension};
  VkInstance instance = VK_NULL_HANDLE;
  const VkResult result = vkCreateInstance(&info, nullptr, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) throw Failure(KILN_NO_GPU, {"no Vulkan driver is installed"});
  if (result == VK_ERROR_LAYER_NOT_PRESENT)
    throw Failure(KILN_SYSTEM_ERROR,
                  {"KILN_VULKAN_VALIDATION is set, but Khronos's validation layers are not installed"});
  check(result, "start Vulkan");
  return instance;
}

void listen_to_layers(VkInstance instance) {
  const VkDebugUtilsMessengerCreateInfoEXT info{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity =
          VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT | VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
      .pfnUserCallback = note_complaint};
  const auto create = reinterpret_cast<PFN_vkCreateDebugUtilsMessengerEXT>(
      vkGetInstanceProcAddr(instance, "vkCreateDebugUtilsMessengerEXT"));
  VkDebugUtilsMessengerEXT messenger = VK_NULL_HANDLE;
  check(create(instance, &info, nullptr, &messenger), "listen to the validation layers");
}

bool has_extension(VkPhysicalDevice device, std::string_view name) {
  return std::ranges::any_of(
      enumerate<VkExtensionProperties>(vkEnumerateDeviceExtensionProperties, device, nullptr),
      [&](const VkExtensionProperties& extension) { return extension.extensionName == name; });
}

}  // namespace

PhysicalDevice::PhysicalDevice(VkInstance instance, VkPhysicalDevice handle) : handle(handle) {
  const auto need = [&](bool is_there, const std::string& what) {
    if (!is_there) shortcomings.push_back(what);
  };
  vkGetPhysicalDeviceProperties(handle, &properties);
  vkGetPhysicalDeviceMemoryProperties(handle, &memory);
  need(properties.apiVersion >= VK_API_VERSION_1_3, "Vulkan 1.3");
  if (!shortcomings.empty()) return;

  VkPhysicalDeviceVulkan13Properties v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the driver fills it in
  VkPhysicalDeviceVulkan12Properties v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES, &v13};
  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &v12};
  VkPhysicalDeviceProperties2 chain{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11};
  vkGetPhysicalDeviceProperties2(handle, &chain);
  subgroup_size = v11.subgroupSize;
  largest_allocation = std::min(v11.maxMemoryAllocationSize, v13.maxBufferSize);
  can_keep_subnormals = v12.shaderDenormPreserveFloat32 != VK_FALSE &&
                        v12.denormBehaviorIndependence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE;
  const VkPhysicalDeviceLimits& limits = properties.limits;
  need(std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) >=
           exec_format::most_invocations,
       concat({"workgroups of ", exec_format::most_invocations, " invocations"}));
  need(limits.maxComputeSharedMemorySize >= exec_format::most_shared_bytes,
       concat({exec_format::most_shared_bytes, " bytes of shared memory"}));
  need((v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0, "subgroup shuffles");
  need(v12.shaderSignedZeroInfNanPreserveFloat32 != VK_FALSE, "shaderSignedZeroInfNanPreserveFloat32");

  const auto families = enumerate<VkQueueFamilyProperties>(vkGetPhysicalDeviceQueueFamilyProperties, handle);
  const auto family = std::ranges::find_if(families, [](const VkQueueFamilyProperties& each) {
    return (each.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0;
  });
  need(family != families.end(), "a queue for compute shaders");
  queue_family = family - families.begin();
  timestamp_bits = family == families.end() ? 0 : family->timestampValidBits;

  Features offered(has_extension(handle, matrix_extension));
  vkGetPhysicalDeviceFeatures2(handle, &offered.core);
  offered.core.features.shaderFloat64 &= v12.shaderSignedZeroInfNanPreserveFloat64;
  for (const auto& [name, flag, is_needed_by_all] : offered.used()) {
    need(*flag != VK_FALSE || !is_needed_by_all, name);
    if (*flag != VK_FALSE) features.insert(name);
  }
  has_matrices = offered.matrices.has_matrices != VK_FALSE;
  if (has_matrices) features.merge(matrix_shapes_of(instance, handle));
}

uint64_t PhysicalDevice::memory_bytes() const {
  uint64_t most = 0;
  for (const VkMemoryHeap& heap : std::span(memory.memoryHeaps, memory.memoryHeapCount))
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) most = std::max(most, heap.size);
  return most;
}

Instance::Instance() : handle_(create_instance()) {
  if (validates()) listen_to_layers(handle_);
  // This is what Vulkan's loader says where drivers are installed but find no hardware.
  if (uint32_t count = 0;
      vkEnumeratePhysicalDevices(handle_, &count, nullptr) == VK_ERROR_INITIALIZATION_FAILED)
    return;
  for (VkPhysicalDevice device : enumerate<VkPhysicalDevice>(vkEnumeratePhysicalDevices, handle_))
    devices_.emplace_back(handle_, device);
}

const Instance& Instance::get() {
  static std::mutex mutex;
  static const Instance* instance = nullptr;
  const std::scoped_lock lock(mutex);
  if (!instance) instance = new Instance;
  if (!instance->is_of_this_process())
    throw Failure(KILN_NO_GPU, {"this process was forked from one that had started Vulkan; fork before "
                                "loading, or start a new process"});
  return *instance;
}

void Instance::expect_no_complaint() {
  if (!validates()) return;
  const std::scoped_lock lock(complaint_mutex);
  if (!first_complaint.empty())
    throw Failure(KILN_SYSTEM_ERROR, {"Vulkan's validation layers: ", std::exchange(first_complaint, {})});
}

}  // namespace kiln::vulkan
