#include "kiln/runtime/execute/launch.h"

#include <algorithm>
#include <utility>

#include "kiln/exec_format/container.h"
#include "kiln/runtime/execute/faults.h"
#include "kiln/runtime/failure.h"

namespace kiln::loader {
namespace {

/// Less work than this does not pay for handing it to another core and fetching the results back.
constexpr int64_t cycles_per_worker = 6000;

/// Less work than this does not pay for a claim and a call of the kernel.
constexpr int64_t cycles_per_claim = 3000;

/// A worker's share of one part takes a few tenths of a second. It has enough items that the wait for the
/// last of them does not show.
constexpr int64_t cycles_per_share = 1 << 29, fewest_items_per_share = 16;

}  // namespace

Launch::Launch(const fb::Launch& description, const Executable& executable, Workspace& workspace,
               LowestFault& lowest)
    : description_(description),
      executable_(executable),
      workspace_(workspace),
      lowest_(lowest),
      is_in_overlay_(!executable.kernel(description.kernel())),
      kernel_(executable.kernel(description.kernel())),
      buffers_(description.buffers()->size()),
      dims_(description.dims()->size()) {}

bool Launch::is_late(const Memory& memory) const {
  for (const fb::Address* address : *description_.buffers())
    if (memory.is_late(*address)) return true;
  for (const uint32_t dim : *description_.dims())
    if (memory.is_late(dim)) return true;
  return memory.is_late(work().items()) || memory.is_late(work().scratch());
}

void Launch::set_sizes(const Memory& memory) {
  for (size_t i = 0; i < dims_.size(); ++i) dims_[i] = memory.value(description_.dims()->Get(i));
  items_ = static_cast<int64_t>(memory.size(work().items()));
  scratch_bytes_ = exec_format::align_up(memory.size(work().scratch()), buffer_alignment);

  const int64_t cycles = memory.value(description_.cycles());
  const int64_t useful_workers = std::min(items_, cycles / cycles_per_worker);
  workers_ = static_cast<int>(std::clamp<int64_t>(useful_workers, 1, workspace_.worker_count()));
  grain_ = items_ / std::max<int64_t>(cycles / cycles_per_claim, 1);
  first_item_ = 0;
  parts_ = std::min<int64_t>(items_, 1);
  if (cycles >= 2 * cycles_per_share)
    parts_ =
        std::max(parts_, std::min(cycles / cycles_per_share, items_ / fewest_items_per_share) / workers_);
  cycles_per_part_ = std::clamp<int64_t>(cycles, 0, cycles_per_share);
}

void Launch::set_addresses(const Memory& memory, const Frame* frame) {
  auto buffer = buffers_.begin();
  for (const fb::Address* address : *description_.buffers()) *buffer++ = memory.locate(*address, 0, frame);
}

void Launch::run(int64_t part, Team::Lease& lease) {
  if (is_in_overlay_) kernel_ = workspace_.overlay_room().kernel(description_.kernel());
  int64_t items = items_;
  // A launch of one part writes no member, so that it stays in the workers' caches.
  if (parts_ > 1) {
    first_item_ = part * (items_ / parts_);
    items = part + 1 < parts_ ? items_ / parts_ : items_ - first_item_;
  }
  lease.parallel_for(items, grain_, workers_, LoopBody::of(*this));
  if (lowest_.status != KILN_KERNEL_OK)
    report(std::exchange(lowest_.status, KILN_KERNEL_OK), lowest_.details);
}

void Launch::operator()(int64_t begin, int64_t end, int worker) const {
  kiln_kernel_fault fault{};
  std::byte* scratch = workspace_.scratch(worker, scratch_bytes_);
  const int32_t status =
      kernel_(buffers_.data(), dims_.data(), first_item_ + begin, first_item_ + end, scratch, &fault);
  if (status != KILN_KERNEL_OK) lowest_.record(status, fault);
}

void LowestFault::record(int32_t new_status, const kiln_kernel_fault& fault) {
  const std::scoped_lock lock(mutex);
  if (status != KILN_KERNEL_OK && details.item <= fault.item) return;
  status = new_status;
  details = fault;
}

void Launch::report(int32_t status, const kiln_kernel_fault& fault) const {
  throw Failure(KILN_RUN_FAILED, {describe_fault(executable_.description(), description_, status, fault)});
}

}  // namespace kiln::loader
