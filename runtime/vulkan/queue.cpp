#include "kiln/runtime/vulkan/queue.h"

#include <algorithm>

#include "kiln/exec_format/fields.h"
#include "kiln/runtime/execute/faults.h"

namespace kiln::vulkan {
namespace {

using loader::GpuSpan;
using Clock = loader::StepTime::Clock;

/// The piece that starts `done` bytes in.
GpuSpan piece_of(GpuSpan whole, uint64_t done) {
  return {whole.memory, whole.offset + done, std::min(whole.bytes - done, Batch::largest_transfer)};
}

}  // namespace

Batch& Queue::batch_with_room_for(size_t words) {
  device_.expect_usable();
  if (batches_[current_] && !batches_[current_]->has_room_for(words)) submit();
  if (!batches_[current_]) batches_[current_].emplace(device_);
  if (!batches_[current_]->has_room_for(words))
    throw Failure(KILN_BAD_FILE, {"invalid executable: a launch has too many arguments"});
  return *batches_[current_];
}

void Queue::upload(std::span<const std::byte> from, GpuSpan to) {
  for (uint64_t done = 0; done < to.bytes; done += Batch::largest_transfer)
    batch_with_room_for().upload(from.subspan(done, piece_of(to, done).bytes), piece_of(to, done), charged);
}

void Queue::download(GpuSpan from, std::byte* to) {
  for (uint64_t done = 0; done < from.bytes; done += Batch::largest_transfer)
    batch_with_room_for().download(piece_of(from, done), to + done, charged);
}

void Queue::copy(GpuSpan from, GpuSpan to) {
  const bool is_in_place = from.memory == to.memory && from.offset == to.offset;
  if (from.bytes > 0 && !is_in_place) batch_with_room_for().copy(from, to, charged);
}

void Queue::launch(const loader::GpuLaunch& launch) {
  const int64_t workgroups = launch.values[launch.step.work()->Get(image_)->items()];
  expect_within_limits(launch, workgroups);
  batch_with_room_for(Batch::words_of(launch))
      .launch(pipelines_[launch.step.kernel()], static_cast<uint32_t>(workgroups), launch, charged);
}

void Queue::expect_within_limits(const loader::GpuLaunch& launch, int64_t workgroups) const {
  const auto source = [&] {
    return launch.step.sources()->size() > 0 ? launch.step.sources()->Get(0)->c_str() : "a kernel";
  };
  for (const GpuSpan& buffer : launch.buffers) {
    if (buffer.bytes > exec_format::largest_gpu_tensor)
      throw Failure(KILN_RUN_FAILED,
                    {source(), ": on a GPU a tensor must be smaller than 2 GiB, and this takes ",
                     buffer.bytes, " bytes"});
    if (buffer.bytes > 0 && buffer.offset % exec_format::shader_buffer_alignment != 0)
      throw Failure(KILN_BAD_FILE, {"invalid executable: a shader's buffer is not aligned"});
  }
  if (const int64_t count = std::max(workgroups, launch.values[launch.step.largest_count()]);
      count > exec_format::largest_gpu_tensor)
    throw Failure(KILN_RUN_FAILED,
                  {source(), ": on a GPU a kernel counts in 32 bits, and this one would count to ", count});
}

void Queue::submit() {
  if (!batches_[current_] || batches_[current_]->is_empty()) return;
  const Clock::time_point start = Clock::now();
  try {
    batches_[current_]->submit();
  } catch (const std::exception&) {
    // Later commands would build on those that are lost, and so would a journal.
    device_.give_up();
    note_failure();
  }
  current_ = (current_ + 1) % batches_.size();
  finish(current_);
  waited += Clock::now() - start;
}

void Queue::wait() {
  if (!device_.is_of_this_process()) device_.expect_usable();
  submit();
  const Clock::time_point start = Clock::now();
  for (size_t age = 1; age < batches_.size(); ++age) finish((current_ + age) % batches_.size());
  current_ = 0;
  waited += Clock::now() - start;
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  Instance::expect_no_complaint();
}

void Queue::finish(size_t batch) try {
  if (!batches_[batch]) return;
  if (const std::optional<Fault> fault = batches_[batch]->finish(while_waiting_)) report(*fault);
} catch (const std::exception&) {
  note_failure();
}

void Queue::note_failure() noexcept {
  if (!failure_) failure_ = std::current_exception();
}

void Queue::report(const Fault& fault) const {
  if (fault.report.status != exec_format::loop_was_cut_short)
    throw Failure(KILN_RUN_FAILED,
                  {loader::describe_fault(program_, *fault.step, static_cast<int32_t>(fault.report.status),
                                          fault.report.details)});
  throw Failure(KILN_RUN_FAILED,
                {"kernel ", exec_format::text_of(program_.kernel_names()->Get(fault.step->kernel())),
                 ": the driver of ", device_.physical().name(),
                 " has cut a long loop short, so the result would be wrong",
                 "; use a newer Mesa, a real GPU or a CPU target"});
}

}  // namespace kiln::vulkan
