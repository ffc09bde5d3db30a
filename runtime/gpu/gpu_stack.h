#pragma once

#include <vector>

#include "kiln/runtime/gpu/gpu.h"

namespace kiln::loader {

/// A stack of bytes in device memory, in which a journal keeps what a run overwrites there.
class GpuStack {
 public:
  void push(GpuSpan from, const Gpu& gpu, GpuQueue& queue);
  void pop(GpuSpan into, GpuQueue& queue);
  /// Keeps its memory.
  void clear() { top_ = 0; }

 private:
  void copy(uint64_t position, GpuSpan outside, bool is_push, GpuQueue& queue) const;

  std::vector<std::unique_ptr<GpuMemory>> chunks_;
  uint64_t room_ = 0, top_ = 0;
};

}  // namespace kiln::loader
