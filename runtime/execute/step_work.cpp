#include "kiln/runtime/execute/step_work.h"

namespace kiln::loader {

void add_work(const fb::Step& step, const Memory& memory, StepTime& time) {
  if (const fb::Launch* launch = step.action_as_Launch()) {
    time.flops += memory.value(launch->flops());
    time.bytes += memory.value(launch->bytes());
  }
  if (const fb::Copy* copy = step.action_as_Copy()) time.bytes += 2 * memory.value(copy->bytes());
  if (const fb::Transfer* transfer = step.action_as_Transfer()) time.bytes += memory.value(transfer->bytes());
  if (const fb::TransferRows* rows = step.action_as_TransferRows())
    time.bytes += memory.value(rows->count()) * memory.value(rows->row_bytes());
}

}  // namespace kiln::loader
