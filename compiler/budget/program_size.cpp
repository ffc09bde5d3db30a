#include "kiln/compiler/budget/program_size.h"

#include <algorithm>
#include <utility>

#include "kiln/compiler/budget/pages.h"
#include "kiln/exec_format/shader_abi.h"

namespace kiln {
namespace {

/// What the loader makes of an entry for one replica.
int64_t decoded_bytes(const fb::EntryT& entry, int64_t io_stack_bytes) {
  int64_t bytes = std::ssize(entry.steps) * bytes_per_decoded_step +
                  std::ssize(entry.expressions) * 2 * int64_t{sizeof(int64_t)} + io_stack_bytes;
  for (size_t i = 0; entry.pipeline && i < entry.pipeline->stages.size(); ++i)
    bytes += decoded_bytes(*entry.pipeline->stages[i]->entry, io_stack_bytes);
  return bytes;
}

/// A driver's code is taken to be as large as the SPIR-V. Each stage has a queue, and so do the variables.
int64_t device_program_bytes(const exec_format::Contents& contents) {
  int64_t code = 0, stages = 1;
  for (const auto& image : contents.description.images)
    code = std::max<int64_t>(code, contents.segments[image->segment].bytes);
  for (const auto& entry : contents.description.entries)
    if (entry->pipeline) stages = std::max(stages, std::ssize(entry->pipeline->stages));
  const int64_t queues =
      (stages + (contents.description.variables.empty() ? 0 : 1)) * contents.description.replicas;
  return code + queues * exec_format::batches_in_flight * exec_format::batch_argument_bytes;
}

}  // namespace

int64_t program_bytes(exec_format::Contents& contents, const ScheduleTable& schedules) {
  const Pages pages(schedules.cpus());
  fb::ExecutableT& description = contents.description;
  // The options name the budget, and the smallest budget must not depend on how long that makes them.
  std::string options = std::exchange(description.options, {});
  const int64_t head = pages.mapped(static_cast<int64_t>(exec_format::head_bytes(contents))) +
                       pages.mapped(std::ssize(options));
  description.options = std::move(options);

  const auto segment_bytes = [&](size_t segment) {
    return pages.mapped(static_cast<int64_t>(contents.segments[segment].bytes));
  };
  if (!schedules.gpus().empty()) return device_program_bytes(contents);
  // Every image is read for its checksums. One is then copied, and so is one of its overlays.
  int64_t images = 0, copies = 0;
  for (const auto& image : description.images) {
    int64_t overlay = 0;
    for (const uint32_t segment : image->overlay_segments)
      overlay = std::max(overlay, segment_bytes(segment));
    images += segment_bytes(image->segment);
    copies = std::max(copies, segment_bytes(image->segment) + overlay);
  }
  int64_t decoded = 0;
  for (const auto& entry : description.entries)
    decoded += decoded_bytes(*entry, description.io_workers * pages.mapped(stack_bytes));
  return head + images + copies + decoded * (description.replicas == 1 ? 1 : description.replicas + 1);
}

}  // namespace kiln
