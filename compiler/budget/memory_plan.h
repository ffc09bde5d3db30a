// Decides how far each of the memory passes goes.
#pragma once

#include "kiln/compiler/budget/footprint.h"
#include "kiln/compiler/program.h"
#include "kiln/passes/memory/passes.h"

namespace kiln {

/// How much memory transfers may use.
struct TransferRoom {
  int64_t io_bytes;     // that may be on their way at once
  int64_t slice_bytes;  // of a weight that comes in slices
};

/// How far each pass goes.
struct Measures {
  std::set<std::string> offloaded_variables;
  int64_t ceiling = unbounded;
  bool streams_weights = false;
  std::unordered_set<Literal> resident_weights;
  TransferRoom room{};
  bool may_recompute = true;  // Recomputing keeps operands live, and so can raise the floor.
  int workers = 1;
  bool are_leanest = false;  // nothing was found to fit, and these come closest whatever the budget
};

struct MemoryPlan {
  Measures measures;
  Module module;
  std::vector<Plan> plans;  // one for each entry
  Savings savings;
  double cycles = 0;    // that they add to a run
  Footprint footprint;  // under a budget
};

/// Takes these measures on a program of kernels, or else those that the options ask for.
MemoryPlan plan_memory(const Program& kernels, ScheduleTable& schedules, const PassRunner& run,
                       const std::optional<Measures>& measures = {});

/// The cheapest plan that keeps within the budget with `margin` bytes to spare, if any does.
std::optional<MemoryPlan> plan_within_budget(const Program& kernels, ScheduleTable& schedules,
                                             const PassRunner& run, int64_t margin);
/// The plan that takes least memory. Throws NoBound.
MemoryPlan leanest_plan(const Program& kernels, ScheduleTable& schedules, const PassRunner& run);

/// Throws the Error that names the smallest budget that works, and the tensors that set it.
[[noreturn]] void refuse_budget(const MemoryPlan& leanest, int64_t budget);

/// Puts the budget, its uses and the savings in the file, for people.
void record_memory_plan(const MemoryPlan& plan, const MemoryOptions& options, fb::ExecutableT& description);

}  // namespace kiln
