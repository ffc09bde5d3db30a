#include "driver.h"

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <span>

// The test program exports these functions, so the library finds them before those of Vulkan's loader.
#define KILN_REAL(function) \
  reinterpret_cast<PFN_##function>(dlsym(dlopen("libvulkan.so.1", RTLD_NOW), #function))

using kiln::driver;

namespace {

std::mutex mutex;
std::map<VkDeviceMemory, uint64_t> unmapped;

/// A software driver has one type of memory, so what is never mapped counts as the device's own.
void stop_counting(VkDeviceMemory memory) {
  const std::scoped_lock lock(mutex);
  if (const auto found = unmapped.extract(memory)) driver.device_bytes -= found.mapped();
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
void vkGetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  KILN_REAL(vkGetPhysicalDeviceProperties)(device, properties);
  properties->deviceType = driver.device_type.value_or(properties->deviceType);
}

void vkGetPhysicalDeviceProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2* properties) {
  KILN_REAL(vkGetPhysicalDeviceProperties2)(device, properties);
  for (auto* link = static_cast<VkBaseOutStructure*>(properties->pNext); link; link = link->pNext)
    if (driver.keeps_subnormals && link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES)
      reinterpret_cast<VkPhysicalDeviceVulkan12Properties*>(link)->shaderDenormPreserveFloat32 = VK_TRUE;
}

VkResult vkCreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo* info,
                              const VkAllocationCallbacks* allocator, VkShaderModule* module) {
  const size_t words = info->codeSize / sizeof(uint32_t);
  driver.latest_shader.assign(info->pCode, info->pCode + words);
  return KILN_REAL(vkCreateShaderModule)(device, info, allocator, module);
}

void vkGetPhysicalDeviceFeatures2(VkPhysicalDevice device, VkPhysicalDeviceFeatures2* features) {
  KILN_REAL(vkGetPhysicalDeviceFeatures2)(device, features);
  if (driver.lacks_f64) features->features.shaderFloat64 = VK_FALSE;
}

void vkGetPhysicalDeviceMemoryProperties(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties* memory) {
  KILN_REAL(vkGetPhysicalDeviceMemoryProperties)(device, memory);
  for (VkMemoryHeap& heap : memory->memoryHeaps) heap.size = driver.heap_bytes.value_or(heap.size);
}

VkResult vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo* info,
                          const VkAllocationCallbacks* allocator, VkDeviceMemory* memory) {
  if (driver.device_bytes + info->allocationSize > driver.free_bytes) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  const VkResult result = KILN_REAL(vkAllocateMemory)(device, info, allocator, memory);
  const std::scoped_lock lock(mutex);
  if (result == VK_SUCCESS) driver.device_bytes += unmapped[*memory] = info->allocationSize;
  return result;
}

VkResult vkMapMemory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
                     VkMemoryMapFlags flags, void** data) {
  stop_counting(memory);
  return KILN_REAL(vkMapMemory)(device, memory, offset, size, flags, data);
}

void vkFreeMemory(VkDevice device, VkDeviceMemory memory, const VkAllocationCallbacks* allocator) {
  stop_counting(memory);
  KILN_REAL(vkFreeMemory)(device, memory, allocator);
}

VkResult vkCreatePipelineCache(VkDevice device, const VkPipelineCacheCreateInfo* info,
                               const VkAllocationCallbacks* allocator, VkPipelineCache* cache) {
  driver.cache_bytes_given = info->initialDataSize;
  return KILN_REAL(vkCreatePipelineCache)(device, info, allocator, cache);
}

VkResult vkBeginCommandBuffer(VkCommandBuffer buffer, const VkCommandBufferBeginInfo* info) {
  ++driver.recordings;
  return KILN_REAL(vkBeginCommandBuffer)(buffer, info);
}

void vkCmdPipelineBarrier(VkCommandBuffer buffer, VkPipelineStageFlags from, VkPipelineStageFlags to,
                          VkDependencyFlags flags, uint32_t count, const VkMemoryBarrier* barriers,
                          uint32_t buffer_count, const VkBufferMemoryBarrier* of_buffers,
                          uint32_t image_count, const VkImageMemoryBarrier* of_images) {
  ++driver.barriers;
  KILN_REAL(vkCmdPipelineBarrier)(buffer, from, to, flags, count, barriers, buffer_count, of_buffers,
                                  image_count, of_images);
}

void vkCmdDispatch(VkCommandBuffer buffer, uint32_t x, uint32_t y, uint32_t z) {
  ++driver.dispatches;
  KILN_REAL(vkCmdDispatch)(buffer, x, y, z);
}

void vkCmdCopyBuffer(VkCommandBuffer buffer, VkBuffer from, VkBuffer to, uint32_t count,
                     const VkBufferCopy* regions) {
  for (const VkBufferCopy& region : std::span(regions, count)) driver.copied_bytes += region.size;
  KILN_REAL(vkCmdCopyBuffer)(buffer, from, to, count, regions);
}

VkResult vkQueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo* submissions, VkFence fence) {
  ++driver.submissions;
  driver.peak_device_bytes = std::max<uint64_t>(driver.peak_device_bytes, driver.device_bytes);
  return driver.loses_device ? VK_ERROR_DEVICE_LOST
                             : KILN_REAL(vkQueueSubmit)(queue, count, submissions, fence);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
