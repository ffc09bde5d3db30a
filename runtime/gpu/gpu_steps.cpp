#include "kiln/runtime/gpu/gpu_steps.h"

#include "kiln/exec_format/fields.h"

namespace kiln::loader {

void GpuSteps::upload_inputs() const {
  GpuQueue& queue = *workspace_.queue();
  for (uint32_t i = 0; i < call_.input_bytes.size(); ++i)
    queue.upload(call_.input_bytes[i], memory_.on_gpu({fb::Space::Input, i, call_.input_bytes[i]}));
  // That arena has just been filled with NaNs.
  if (workspace_.allocator().has_guard_pages)
    queue.upload(workspace_.arena(), memory_.on_gpu({fb::Space::Arena, 0, workspace_.arena()}));
}

void GpuSteps::launch(const fb::Launch& step, const Frame* frame) {
  const fb::Work& work = *step.work()->Get(executable_.image_index());
  if (memory_.size(work.items()) == 0) return;
  buffers_.resize(step.buffers()->size() + 1);
  for (uint32_t i = 0; i < step.buffers()->size(); ++i)
    buffers_[i] = memory_.on_gpu(*step.buffers()->Get(i), memory_.size(step.extents()->Get(i)), frame);
  buffers_.back() = workspace_.gpu_scratch(memory_.size(work.scratch()));
  workspace_.queue()->launch({step, buffers_, memory_.values()});
}

void GpuSteps::copy(const fb::Copy& step, const Frame* frame) const {
  const size_t bytes = memory_.size(step.bytes());
  const std::byte* from = memory_.locate(*step.from(), bytes, frame);
  memory_.locate(*step.to(), bytes, frame);
  const GpuSpan to = memory_.on_gpu(*step.to(), bytes, frame);
  if (step.from()->space() == fb::Space::Replica) return workspace_.queue()->upload({from, bytes}, to);
  workspace_.queue()->copy(memory_.on_gpu(*step.from(), bytes, frame), to);
}

void GpuSteps::download_outputs() const {
  for (uint32_t i = 0; i < call_.output_bytes.size(); ++i) {
    const fb::TensorSpec& spec = *entry_.outputs()->Get(i);
    const std::span<std::byte> room = call_.output_bytes[i];
    GpuSpan made = memory_.on_gpu({fb::Space::Output, i, room});
    made.bytes = std::min<uint64_t>(memory_.tensor_bytes(spec.type(), *spec.shape()), room.size());
    workspace_.queue()->download(made, room.data());
  }
}

}  // namespace kiln::loader
