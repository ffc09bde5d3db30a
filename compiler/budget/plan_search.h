// Chooses how far each of the memory passes goes.
#pragma once

#include "kiln/compiler/budget/memory_plan.h"

namespace kiln {

/// The cheapest plan that keeps within the budget with `margin` bytes to spare, if any does.
std::optional<MemoryPlan> plan_within_budget(const Program& kernels, ScheduleTable& schedules,
                                             const PassRunner& run, int64_t margin);
/// The plan that takes least memory. Throws NoBound.
MemoryPlan leanest_plan(const Program& kernels, ScheduleTable& schedules, const PassRunner& run);

}  // namespace kiln
