// Commands as plain data, so that a list of them can be compared with one that has been recorded before.
#pragma once

#include <list>

#include "kiln/exec_format/shader_abi.h"
#include "kiln/runtime/vulkan/buffer.h"

namespace kiln::vulkan {

/// Bytes that a command reads or writes.
struct Access {
  Access(const loader::GpuSpan& span, bool writes)
      : serial(buffer_of(span).serial()),
        buffer(buffer_of(span).handle()),
        offset(span.offset),
        bytes(span.bytes),
        writes(writes) {}

  bool must_wait_for(const Access& earlier) const {
    return serial == earlier.serial && (writes || earlier.writes) &&
           offset < earlier.offset + earlier.bytes && earlier.offset < offset + bytes;
  }
  bool operator==(const Access&) const = default;

  uint64_t serial;
  VkBuffer buffer;
  uint64_t offset, bytes;
  bool writes;
};

struct Command {
  bool operator==(const Command&) const = default;

  /// Without one, it copies its first access to its second.
  VkPipeline pipeline = VK_NULL_HANDLE;
  uint32_t workgroups = 0;
  uint32_t access_count = 2;
  uint64_t arguments = 0;  // as in PushConstants
};

struct CommandList {
  bool operator==(const CommandList&) const = default;

  std::vector<Command> commands;
  std::vector<Access> accesses;  // those of each command in turn
  VkDeviceAddress table = 0, fault_log = 0;
  /// If there is one, commands run one at a time, with a timestamp before the first and after each.
  VkQueryPool timestamps = VK_NULL_HANDLE;
};

/// The command buffers of the latest few lists. None may be running when it is asked for another.
class Recordings {
 public:
  explicit Recordings(const Device& device);

  /// Replays the buffer of an equal list, or else records one, with barriers where accesses overlap.
  VkCommandBuffer of(const CommandList& list);

 private:
  struct Recording {
    CommandList list;
    VkCommandBuffer buffer;
  };

  void record(const CommandList& list, VkCommandBuffer buffer) const;
  void dispatch(const CommandList& list, size_t number, VkCommandBuffer buffer) const;

  const Device& device_;
  Owned<VkCommandPool, vkDestroyCommandPool> pool_;
  std::list<Recording> recent_;  // the latest first
};

}  // namespace kiln::vulkan
