#pragma once

#include <atomic>
#include <span>
#include <utility>
#include <vector>

#include "kiln/runtime/gpu/mirror.h"
#include "kiln/runtime/memory/overlay_room.h"
#include "kiln/runtime/state/variables.h"
#include "kiln/runtime/threads/io_workers.h"

namespace kiln::loader {

/// The memory of one device, which the programs that run there take turns in: the arena, the pool and the
/// workers' scratch.
class Workspace {
 public:
  Workspace(const Executable& executable, Variables& variables, int64_t replica, int workers);

  /// Says whose turn it is, and gives whether someone else had the last.
  bool hand_to(const void* user) { return std::exchange(user_, user) != user; }

  /// May move the arena and the scratch.
  void resize(size_t arena_bytes, size_t scratch_bytes);
  /// May move the scratch.
  void grow_scratch(size_t bytes);
  void add_pool_buffers(size_t least_count);

  Buffer& pool(size_t index) { return pool_[index].buffer; }
  std::span<std::byte> arena() const { return arena_.bytes(); }
  int worker_count() const { return static_cast<int>(scratch_.size()); }

  /// The last `bytes` of a worker's area, so that a guard page follows each launch's scratch.
  std::byte* scratch(int worker, size_t bytes) const { return scratch_[worker].bytes().last(bytes).data(); }

  /// Null on a CPU. On a GPU, the functions after it give device memory, which they allocate as it is needed.
  GpuQueue* queue() const { return queue_.get(); }
  const GpuMemory& fit(Mirror& mirror, size_t bytes, bool may_double = false) const;
  const GpuMemory& gpu_arena() { return fit(gpu_arena_, arena().size()); }
  const GpuMemory& gpu_pool(size_t index) {
    return fit(pool_[index].mirror, pool(index).bytes().size(), /*may_double=*/true);
  }
  GpuSpan gpu_scratch(size_t bytes) { return {&fit(gpu_scratch_, bytes, /*may_double=*/true), 0, bytes}; }

  const Allocator& allocator() const { return variables_.allocator(); }
  Variables& variables() const { return variables_; }
  const int64_t& replica() const { return replica_; }
  IoWorkers& io_workers() { return io_workers_; }
  OverlayRoom& overlay_room() { return overlay_room_; }

  /// Counts work that has been done, for the thread's heartbeat.
  void note_work(int64_t cycles) {
    cycles_since_beat_ += cycles;
    if (cycles_since_beat_ >= cycles_per_beat) beat();
  }

  /// Any thread may set these. The first ends a run at its next step, and the second at the next stage or a
  /// loop's next trip.
  std::atomic<bool> is_cancelled = false, is_interrupted = false;
  void stop_if_cancelled() const {
    if (is_cancelled.load(std::memory_order_relaxed)) stop();
  }
  void stop_if_interrupted() const {
    if (is_interrupted.load(std::memory_order_relaxed)) stop();
    stop_if_cancelled();
  }

 private:
  static constexpr int64_t cycles_per_beat = 1 << 20;

  struct PoolBuffer {
    Buffer buffer;
    Mirror mirror;
  };

  [[noreturn]] static void stop();
  void beat();

  const Executable& executable_;

  Variables& variables_;
  const int64_t replica_;
  const void* user_ = nullptr;
  Buffer arena_;
  std::vector<PoolBuffer> pool_;
  std::vector<Buffer> scratch_;
  Mirror gpu_arena_, gpu_scratch_;
  std::unique_ptr<GpuQueue> queue_;
  OverlayRoom overlay_room_;
  IoWorkers io_workers_;
  int64_t cycles_since_beat_ = 0;  // Each step writes it, so it lies far from what the workers read.
};

}  // namespace kiln::loader
