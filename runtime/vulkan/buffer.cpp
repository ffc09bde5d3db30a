#include "kiln/runtime/vulkan/buffer.h"

#include <bit>

#include "kiln/exec_format/container.h"

namespace kiln::vulkan {
namespace {

/// Vulkan has no empty buffers, and a cache line keeps neighbouring copies apart.
constexpr uint64_t granule = 64;
constexpr uint64_t smallest_staging_buffer = 64 << 10;

/// The first type that has what it must, and of those the one that is nearest to what it should.
uint32_t memory_type(const PhysicalDevice& device, uint32_t allowed, Placement placement) {
  constexpr VkMemoryPropertyFlags mappable =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  const VkMemoryPropertyFlags needed =
      placement == Placement::device ? VkMemoryPropertyFlags{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT} : mappable;
  const VkMemoryPropertyFlags ideal =
      placement == Placement::for_downloads ? needed | VK_MEMORY_PROPERTY_HOST_CACHED_BIT : needed;
  std::pair<int, uint32_t> best{INT32_MAX, 0};
  for (uint32_t i = 0; i < device.memory.memoryTypeCount; ++i) {
    const VkMemoryPropertyFlags flags = device.memory.memoryTypes[i].propertyFlags;
    // Reading memory that is not cached is far worse than any flag too many.
    const int distance = 8 * std::popcount(ideal & ~flags) + std::popcount(flags & ~ideal);
    if ((allowed >> i & 1) != 0 && (flags & needed) == needed) best = std::min(best, {distance, i});
  }
  return best.second;  // Vulkan promises both kinds for every ordinary buffer.
}

}  // namespace

Buffer::Buffer(const Device& device, uint64_t size, Placement placement) {
  static std::atomic<uint64_t> made = 0;
  serial_ = ++made;
  device.expect_usable();
  const PhysicalDevice& physical = device.physical();
  bytes = exec_format::align_up(std::max<uint64_t>(size, 1), granule);
  const std::string action = concat({"allocate ", bytes, " bytes for ", physical.name()});
  if (const uint64_t most = std::min(physical.largest_allocation, physical.memory_bytes()); bytes > most)
    throw Failure(KILN_OUT_OF_MEMORY, {"cannot ", action, ", which takes at most ", most, " at once"});
  const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                .size = bytes,
                                .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                                         VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                         VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  buffer_ = {device, vkCreateBuffer, info, action.c_str()};
  VkMemoryRequirements needs{};
  vkGetBufferMemoryRequirements(device.handle(), buffer_, &needs);
  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo allocation{
      .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
      .pNext = &flags,
      .allocationSize = needs.size,
      .memoryTypeIndex = memory_type(physical, needs.memoryTypeBits, placement)};
  memory_ = {device, vkAllocateMemory, allocation, action.c_str()};
  device.check(vkBindBufferMemory(device.handle(), buffer_, memory_, 0), action.c_str());
  const VkBufferDeviceAddressInfo addressed{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                            .buffer = buffer_};
  address_ = vkGetBufferDeviceAddress(device.handle(), &addressed);
  if (placement == Placement::device) return;
  void* start = nullptr;
  device.check(vkMapMemory(device.handle(), memory_, 0, VK_WHOLE_SIZE, 0, &start), action.c_str());
  mapped_ = static_cast<std::byte*>(start);
}

loader::GpuSpan StagingArea::take(uint64_t bytes) {
  if (used_ > 0 && used_ + bytes > buffers_[current_]->bytes) {
    ++current_;
    used_ = 0;
  }
  buffers_.resize(std::max(buffers_.size(), current_ + 1));
  std::unique_ptr<Buffer>& buffer = buffers_[current_];
  if (!buffer || buffer->bytes < bytes)
    buffer = std::make_unique<Buffer>(device_, std::max(std::bit_ceil(bytes), smallest_staging_buffer),
                                      placement_);
  return {buffer.get(), std::exchange(used_, used_ + exec_format::align_up(bytes, granule)), bytes};
}

}  // namespace kiln::vulkan
