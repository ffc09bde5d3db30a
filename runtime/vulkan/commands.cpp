#include "kiln/runtime/vulkan/commands.h"

#include <algorithm>

#include "kiln/exec_format/container.h"

namespace kiln::vulkan {
namespace {

/// Enough for the sizes that a server sees most, and for the pieces of a run that has to wait now and then.
constexpr size_t most_recordings = 64;
/// The least that Vulkan lets a device take along one axis of a grid.
constexpr uint32_t longest_grid_axis = 65535;

constexpr VkPipelineStageFlags device_stages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags writes = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags reads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

void barrier(VkCommandBuffer buffer, VkPipelineStageFlags stages = device_stages,
             VkAccessFlags accesses = reads | writes) {
  const VkMemoryBarrier memory{
      .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = writes, .dstAccessMask = accesses};
  vkCmdPipelineBarrier(buffer, device_stages, stages, 0, 1, &memory, 0, nullptr, 0, nullptr);
}

bool must_wait(std::span<const Access> own, std::span<const Access> earlier) {
  return std::ranges::any_of(own, [&](const Access& access) {
    return std::ranges::any_of(earlier, [&](const Access& other) { return access.must_wait_for(other); });
  });
}

}  // namespace

Recordings::Recordings(const Device& device)
    : device_(device),
      pool_(device, vkCreateCommandPool,
            VkCommandPoolCreateInfo{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = device.physical().queue_family},
            "make room for commands") {}

VkCommandBuffer Recordings::of(const CommandList& list) {
  auto found = std::ranges::find(recent_, list, &Recording::list);
  if (found == recent_.end()) {
    if (recent_.size() < most_recordings) {
      const VkCommandBufferAllocateInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                             .commandPool = pool_,
                                             .commandBufferCount = 1};
      VkCommandBuffer buffer = VK_NULL_HANDLE;
      device_.check(vkAllocateCommandBuffers(device_.handle(), &info, &buffer), "make room for commands");
      recent_.push_back({{}, buffer});
    }
    found = std::prev(recent_.end());
    found->list.commands.clear();  // in case recording fails
    record(list, found->buffer);
    found->list = list;
  }
  recent_.splice(recent_.begin(), recent_, found);
  return found->buffer;
}

void Recordings::record(const CommandList& list, VkCommandBuffer buffer) const {
  const VkCommandBufferBeginInfo begin{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
  device_.check(vkBeginCommandBuffer(buffer, &begin), "record commands");
  const auto count = static_cast<uint32_t>(list.commands.size());
  if (list.timestamps) vkCmdResetQueryPool(buffer, list.timestamps, 0, count + 1);
  const auto stamp = [&](uint32_t number) {
    if (list.timestamps)
      vkCmdWriteTimestamp(buffer, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, list.timestamps, number);
  };
  // It may be replayed after any other list.
  barrier(buffer);
  stamp(0);
  const Access *since_barrier = list.accesses.data(), *own = since_barrier;
  for (uint32_t number = 0; number < count; ++number) {
    const Command& command = list.commands[number];
    if (list.timestamps || must_wait({own, command.access_count}, {since_barrier, own})) {
      barrier(buffer);
      since_barrier = own;
    }
    if (command.pipeline) {
      dispatch(list, number, buffer);
    } else {
      const VkBufferCopy copy{own[0].offset, own[1].offset, own[0].bytes};
      vkCmdCopyBuffer(buffer, own[0].buffer, own[1].buffer, 1, &copy);
    }
    stamp(number + 1);
    own += command.access_count;
  }
  barrier(buffer, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
  device_.check(vkEndCommandBuffer(buffer), "record commands");
}

void Recordings::dispatch(const CommandList& list, size_t number, VkCommandBuffer buffer) const {
  const Command& command = list.commands[number];
  const exec_format::PushConstants constants{list.table, command.arguments, list.fault_log, number};
  vkCmdBindPipeline(buffer, VK_PIPELINE_BIND_POINT_COMPUTE, command.pipeline);
  vkCmdPushConstants(buffer, device_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof constants, &constants);
  const uint64_t rows = exec_format::divide_up(command.workgroups, longest_grid_axis);
  vkCmdDispatch(buffer, exec_format::divide_up(command.workgroups, rows), rows, 1);
}

}  // namespace kiln::vulkan
