// Decides how far each of the memory passes goes.
#pragma once

#include "kiln/compiler/budget/footprint.h"
#include "kiln/compiler/program.h"
#include "kiln/passes/memory/passes.h"

namespace kiln {

struct MemoryPlan {
  Module module;
  std::vector<Plan> plans;  // one for each entry
  Savings savings;
  double cycles = 0;        // that they add to a run
  Footprint footprint;      // under a budget
  bool is_leanest = false;  // nothing was found to fit, and this comes closest whatever the budget
};

/// Takes the measures that the options ask for, and the cheapest others that bring a module of kernels within
/// the budget with `margin` bytes to spare.
MemoryPlan plan_memory(const Program& kernels, ScheduleTable& schedules, const PassRunner& run,
                       int64_t margin = 0);

/// The two halves of that search, for trials. Where some size has no bound, they give nothing and
/// `unbounded`.
std::optional<MemoryPlan> plan_within_budget(const Program& kernels, ScheduleTable& schedules,
                                             const PassRunner& run, int64_t margin);
int64_t leanest_bytes(const Program& kernels, ScheduleTable& schedules, const PassRunner& run);

/// Throws the Error that names the smallest budget that works, and the tensors that set it.
[[noreturn]] void refuse_budget(const MemoryPlan& leanest, int64_t budget);

/// Puts the budget, its uses and the savings in the file, for people.
void record_memory_plan(const MemoryPlan& plan, const MemoryOptions& options, fb::ExecutableT& description);

}  // namespace kiln
