#include "kiln/runtime/memory/workspace.h"

#include "kiln/runtime/execute/heartbeat.h"
#include "kiln/runtime/failure.h"

namespace kiln::loader {

Workspace::Workspace(const Executable& executable, Variables& variables, int64_t replica, int workers)
    : executable_(executable),
      variables_(variables),
      replica_(replica),
      arena_(allocator()),
      queue_(executable.gpu() ? executable.gpu()->make_queue(Heartbeat::beat_on_this_thread) : nullptr),
      overlay_room_(executable),
      io_workers_(static_cast<int>(executable.description().io_workers())) {
  for (int i = 0; i < workers; ++i) scratch_.emplace_back(allocator());
}

void Workspace::resize(size_t arena_bytes, size_t scratch_bytes) {
  arena_.resize(arena_bytes);
  for (Buffer& area : scratch_) area.resize(scratch_bytes);
}

void Workspace::grow_scratch(size_t bytes) {
  for (Buffer& area : scratch_)
    if (bytes > area.bytes().size()) area.grow(bytes);
}

void Workspace::add_pool_buffers(size_t least_count) {
  while (pool_.size() < least_count) pool_.push_back({Buffer(allocator())});
}

const GpuMemory& Workspace::fit(Mirror& mirror, size_t bytes, bool may_double) const {
  // Unlike the host's, device memory counts whether or not it is touched.
  return mirror.of_size(bytes, *executable_.gpu(), *queue_,
                        may_double && executable_.description().memory_budget() == 0);
}

void Workspace::beat() {
  cycles_since_beat_ = 0;
  Heartbeat::beat_on_this_thread();
}

void Workspace::stop() { throw Failure(KILN_CANCELLED, {"the run has been cancelled"}); }

}  // namespace kiln::loader
