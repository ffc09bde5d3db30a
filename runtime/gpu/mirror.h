#pragma once

#include "kiln/runtime/gpu/gpu.h"

namespace kiln::loader {

/// What stands for one of the loader's buffers in device memory. The buffer itself then holds only the bytes
/// that a step on the host reads or writes, so most of its pages never become resident.
class Mirror {
 public:
  /// Makes room if `size` has grown, and then the contents are lost, as the buffer's were. With `doubles`, a
  /// size that goes on rising costs few allocations.
  const GpuMemory& of_size(uint64_t size, const Gpu& gpu, GpuQueue& queue, bool doubles = false) {
    if (memory_ && size <= memory_->bytes) return *memory_;
    if (memory_) queue.wait();
    if (memory_ && doubles) size = std::max(size, 2 * memory_->bytes);
    memory_.reset();
    return *(memory_ = gpu.allocate(size));
  }

 private:
  std::unique_ptr<GpuMemory> memory_;
};

}  // namespace kiln::loader
