// What people are told about a memory plan.
#pragma once

#include "kiln/compiler/budget/memory_plan.h"
#include "kiln/exec_format/writer.h"

namespace kiln {

/// Throws the Error that names the smallest budget that works, and the tensors that set it.
[[noreturn]] void refuse_budget(const MemoryPlan& leanest, int64_t budget);

/// Puts the budget, its uses and the savings in the file, for people.
void record_memory_plan(const MemoryPlan& plan, const MemoryOptions& options, fb::ExecutableT& description);

}  // namespace kiln
