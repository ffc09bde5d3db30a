#pragma once

#include <optional>

#include "kiln/runtime/vulkan/commands.h"

namespace kiln::vulkan {

/// A launch that has failed.
struct Fault {
  const fb::Launch* step;
  exec_format::ShaderFault report;
};

/// Commands that go to the device together, with all that they need while they run. It is used again and
/// again.
class Batch {
 public:
  /// The most that one upload or download may move.
  static constexpr uint64_t largest_transfer = 16 << 20;

  explicit Batch(const Device& device);
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch();

  bool is_empty() const { return origins_.size() <= 1; }
  /// Whether it takes one more command, which has this many words of arguments.
  bool has_room_for(size_t words) const;

  // `charged` may be null.
  void upload(std::span<const std::byte> from, loader::GpuSpan to, loader::StepTime* charged);
  void download(loader::GpuSpan from, std::byte* to, loader::StepTime* charged);
  void copy(loader::GpuSpan from, loader::GpuSpan to, loader::StepTime* charged);
  void launch(VkPipeline pipeline, uint32_t workgroups, const loader::GpuLaunch& launch,
              loader::StepTime* charged);
  static size_t words_of(const loader::GpuLaunch& launch);

  void submit();
  /// Waits if it has been submitted, and delivers its downloads and times. It is empty afterwards, even if
  /// this throws.
  std::optional<Fault> finish(void (*while_waiting)());

 private:
  struct Origin {
    const fb::Launch* step;
    loader::StepTime* charged;
  };
  struct Download {
    std::span<const std::byte> staged;
    std::byte* to;
  };

  void add(const Command& command, Origin origin);
  void charge_times() const;
  std::optional<Fault> first_fault() const;
  void clear();

  const Device& device_;
  /// The first command copies the arguments of all the launches from one to the other.
  Buffer staged_arguments_, arguments_;
  Buffer fault_log_;
  StagingArea uploads_, downloads_;
  Owned<VkFence, vkDestroyFence> done_;
  Owned<VkQueryPool, vkDestroyQueryPool> timestamps_;
  Recordings recordings_;

  CommandList list_;
  std::vector<Origin> origins_;  // of each command
  std::vector<Download> deliveries_;
  size_t argument_words_ = 0;
  uint64_t staged_bytes_ = 0;
  double cycles_ = 0;
  bool is_running_ = false;
};

}  // namespace kiln::vulkan
