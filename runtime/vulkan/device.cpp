#include "kiln/runtime/vulkan/device.h"

#include <map>

#include "kiln/exec_format/shader_abi.h"
#include "kiln/runtime/vulkan/features.h"

namespace kiln::vulkan {

std::shared_ptr<Device> Device::open(const PhysicalDevice& physical) {
  static std::mutex mutex;
  // Never destroyed, like the instance.
  static auto& opened = *new std::map<VkPhysicalDevice, std::shared_ptr<Device>>;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<Device>& device = opened[physical.handle];
  if (!device || device->is_lost_) device.reset(new Device(physical));
  return device;
}

Device::Device(const PhysicalDevice& physical) : physical_(physical) {
  Features wanted(physical.has_matrices);
  wanted.matrices.has_matrices = VK_TRUE;
  for (const Features::Named& feature : wanted.used())
    *feature.flag = physical.features.contains(feature.name) ? VK_TRUE : VK_FALSE;
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = physical.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &wanted.core,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = physical.has_matrices ? 1U : 0U,
                                .ppEnabledExtensionNames = &matrix_extension};
  check(vkCreateDevice(physical.handle, &info, nullptr, &handle_), "open the GPU");
  vkGetDeviceQueue(handle_, physical.queue_family, 0, &queue_);
  const VkPushConstantRange constants{.stageFlags = VK_SHADER_STAGE_COMPUTE_BIT,
                                      .size = sizeof(exec_format::PushConstants)};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &constants};
  const VkResult result = vkCreatePipelineLayout(handle_, &layout, nullptr, &layout_);
  if (result != VK_SUCCESS) vkDestroyDevice(handle_, nullptr);
  check(result, "open the GPU");
}

Device::~Device() {
  if (!is_of_this_process()) return;
  vkDestroyPipelineLayout(handle_, layout_, nullptr);
  vkDestroyDevice(handle_, nullptr);
}

void Device::expect_usable() const {
  if (!is_of_this_process())
    throw Failure(KILN_SYSTEM_ERROR,
                  {"a GPU cannot be used in a process that was forked after it was opened"});
  if (is_lost_) check(VK_ERROR_DEVICE_LOST, "go on");
}

void Device::check(VkResult result, const char* action) const {
  if (result == VK_ERROR_DEVICE_LOST) is_lost_ = true;
  vulkan::check(result, action);
}

void Device::submit(VkCommandBuffer commands, VkFence done) const {
  const VkSubmitInfo info{
      .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &commands};
  const std::scoped_lock lock(queue_mutex_);
  check(vkQueueSubmit(queue_, 1, &info, done), "give the GPU its commands");
}

}  // namespace kiln::vulkan
