#include "kiln/runtime/gpu/gpu_stack.h"

#include <algorithm>

#include "kiln/exec_format/container.h"

namespace kiln::loader {

void GpuStack::push(GpuSpan from, const Gpu& gpu, GpuQueue& queue) {
  if (top_ + from.bytes > room_) {
    chunks_.push_back(
        gpu.allocate(exec_format::align_up(top_ + from.bytes - room_, exec_format::journal_chunk_bytes)));
    room_ += chunks_.back()->bytes;
  }
  copy(top_, from, /*is_push=*/true, queue);
  top_ += from.bytes;
}

void GpuStack::pop(GpuSpan into, GpuQueue& queue) {
  copy(top_ -= into.bytes, into, /*is_push=*/false, queue);
}

void GpuStack::copy(uint64_t position, GpuSpan outside, bool is_push, GpuQueue& queue) const {
  for (auto chunk = chunks_.begin(); outside.bytes > 0; ++chunk) {
    const uint64_t skipped = std::min(position, (*chunk)->bytes);
    const GpuSpan inside{chunk->get(), skipped, std::min(outside.bytes, (*chunk)->bytes - skipped)};
    const GpuSpan part{outside.memory, outside.offset, inside.bytes};
    queue.copy(is_push ? part : inside, is_push ? inside : part);
    position -= skipped;
    outside.offset += inside.bytes;
    outside.bytes -= inside.bytes;
  }
}

}  // namespace kiln::loader
