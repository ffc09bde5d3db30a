#include "kiln/runtime/vulkan/batch.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>

namespace kiln::vulkan {
namespace {

using exec_format::ShaderFault;
using loader::GpuSpan;
using loader::StepTime;

constexpr size_t most_commands = 2048;
constexpr size_t most_argument_words = exec_format::batch_argument_bytes / sizeof(uint64_t);
/// Of one CPU core, by the launches' estimates. A GPU takes a few tenths of a second for them at most, which
/// keeps a cancel prompt and a desktop's watchdog quiet.
constexpr double most_cycles = 0x1p34;
constexpr std::chrono::nanoseconds between_calls_while_waiting = std::chrono::milliseconds(10);

std::span<ShaderFault> faults_in(const Buffer& log) {
  return {reinterpret_cast<ShaderFault*>(log.mapped()), exec_format::logged_faults};
}

}  // namespace

Batch::Batch(const Device& device)
    : device_(device),
      staged_arguments_(device, exec_format::batch_argument_bytes, Placement::for_uploads),
      arguments_(device, exec_format::batch_argument_bytes, Placement::device),
      fault_log_(device, exec_format::logged_faults * sizeof(ShaderFault), Placement::for_downloads),
      uploads_(device, Placement::for_uploads),
      downloads_(device, Placement::for_downloads),
      done_(device, vkCreateFence, VkFenceCreateInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, "make a fence"),
      recordings_(device),
      list_{.table = arguments_.address(), .fault_log = fault_log_.address()} {
  std::ranges::fill(faults_in(fault_log_), ShaderFault{});
  std::memset(staged_arguments_.mapped(), 0, sizeof(uint64_t));
  clear();
}

Batch::~Batch() {
  VkFence fence = done_;
  if (is_running_ && device_.is_of_this_process())
    vkWaitForFences(device_.handle(), 1, &fence, VK_TRUE, UINT64_MAX);
}

void Batch::clear() {
  list_.commands.clear();
  list_.accesses.clear();
  list_.timestamps = VK_NULL_HANDLE;
  origins_.clear();
  deliveries_.clear();
  uploads_.take_back();
  downloads_.take_back();
  staged_bytes_ = 0;
  cycles_ = 0;
  is_running_ = false;
  argument_words_ = 1;  // the count of faults
  copy({&staged_arguments_, 0, arguments_.bytes}, {&arguments_, 0, arguments_.bytes}, nullptr);
}

bool Batch::has_room_for(size_t words) const {
  return origins_.size() < most_commands && argument_words_ + words <= most_argument_words &&
         staged_bytes_ < largest_transfer && cycles_ < most_cycles;
}

void Batch::add(const Command& command, Origin origin) {
  list_.commands.push_back(command);
  origins_.push_back(origin);
}

void Batch::copy(GpuSpan from, GpuSpan to, StepTime* charged) {
  list_.accesses.insert(list_.accesses.end(), {{from, /*writes=*/false}, {to, /*writes=*/true}});
  add({}, {nullptr, charged});
}

void Batch::upload(std::span<const std::byte> from, GpuSpan to, StepTime* charged) {
  const GpuSpan staged = uploads_.take(from.size());
  std::ranges::copy(from, buffer_of(staged).mapped() + staged.offset);
  staged_bytes_ += staged.bytes;
  copy(staged, to, charged);
}

void Batch::download(GpuSpan from, std::byte* to, StepTime* charged) {
  const GpuSpan staged = downloads_.take(from.bytes);
  deliveries_.push_back({{buffer_of(staged).mapped() + staged.offset, staged.bytes}, to});
  staged_bytes_ += staged.bytes;
  copy(from, staged, charged);
}

size_t Batch::words_of(const loader::GpuLaunch& launch) {
  return 1 + launch.buffers.size() + launch.step.dims()->size();
}

void Batch::launch(VkPipeline pipeline, uint32_t workgroups, const loader::GpuLaunch& launch,
                   StepTime* charged) {
  const GpuSpan own{&arguments_, argument_words_ * sizeof(uint64_t), words_of(launch) * sizeof(uint64_t)};
  auto* word = reinterpret_cast<uint64_t*>(staged_arguments_.mapped() + own.offset);
  *word++ = std::bit_cast<uint64_t>(exec_format::ShaderArguments{workgroups});
  for (const GpuSpan& buffer : launch.buffers) *word++ = buffer_of(buffer).address() + buffer.offset;
  for (const uint32_t dim : *launch.step.dims()) *word++ = launch.values[dim];
  argument_words_ += words_of(launch);
  cycles_ += static_cast<double>(launch.values[launch.step.cycles()]);

  const size_t first_access = list_.accesses.size(), result = launch.buffers.size() - 2;
  list_.accesses.emplace_back(own, /*writes=*/false);
  for (size_t i = 0; i < launch.buffers.size(); ++i)
    if (launch.buffers[i].bytes > 0) list_.accesses.emplace_back(launch.buffers[i], /*writes=*/i >= result);
  add({pipeline, workgroups, static_cast<uint32_t>(list_.accesses.size() - first_access), own.offset},
      {&launch.step, charged});
}

void Batch::submit() {
  list_.accesses[0].bytes = list_.accesses[1].bytes = argument_words_ * sizeof(uint64_t);
  if (std::ranges::any_of(origins_, &Origin::charged)) {
    if (device_.physical().timestamp_bits == 0)
      throw Failure(KILN_SYSTEM_ERROR,
                    {device_.physical().name(), " has no timestamps, so its steps cannot be timed"});
    const VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                     .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                     .queryCount = most_commands + 1};
    if (!timestamps_) timestamps_ = {device_, vkCreateQueryPool, info, "make room for timestamps"};
    list_.timestamps = timestamps_;
  }
  VkFence fence = done_;
  device_.check(vkResetFences(device_.handle(), 1, &fence), "reset a fence");
  device_.submit(recordings_.of(list_), fence);
  is_running_ = true;
}

std::optional<Fault> Batch::finish(void (*while_waiting)()) {
  const auto clear_afterwards = [](Batch* batch) { batch->clear(); };
  const std::unique_ptr<Batch, decltype(clear_afterwards)> guard(this);
  if (!is_running_) return std::nullopt;
  VkFence fence = done_;
  VkResult result = VK_TIMEOUT;
  while ((result = vkWaitForFences(device_.handle(), 1, &fence, VK_TRUE,
                                   between_calls_while_waiting.count())) == VK_TIMEOUT)
    if (while_waiting) while_waiting();
  device_.check(result, "wait for the GPU");
  for (const Download& download : deliveries_) std::ranges::copy(download.staged, download.to);
  if (list_.timestamps) charge_times();
  return first_fault();
}

void Batch::charge_times() const {
  std::vector<uint64_t> ticks(origins_.size() + 1);
  device_.check(vkGetQueryPoolResults(device_.handle(), timestamps_, 0, ticks.size(),
                                      ticks.size() * sizeof(uint64_t), ticks.data(), sizeof(uint64_t),
                                      VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                "read timestamps");
  const uint64_t valid = UINT64_MAX >> (64 - device_.physical().timestamp_bits);
  const double nanoseconds = device_.physical().properties.limits.timestampPeriod;
  for (size_t i = 0; i < origins_.size(); ++i)
    if (StepTime* time = origins_[i].charged)
      time->total += std::chrono::nanoseconds(
          static_cast<int64_t>(nanoseconds * static_cast<double>((ticks[i + 1] - ticks[i]) & valid)));
}

std::optional<Fault> Batch::first_fault() const {
  const std::span<ShaderFault> log = faults_in(fault_log_);
  const std::span logged(log.begin(), std::ranges::find(log, KILN_KERNEL_OK, &ShaderFault::status));
  if (logged.empty()) return std::nullopt;
  const ShaderFault first = std::ranges::min(
      logged, {}, [](const ShaderFault& fault) { return std::pair(fault.dispatch, fault.details.item); });
  std::ranges::fill(logged, ShaderFault{});
  return Fault{origins_.at(first.dispatch).step, first};
}

}  // namespace kiln::vulkan
