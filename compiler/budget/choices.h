#pragma once

#include "kiln/compiler/budget/memory_plan.h"

namespace kiln {

struct MemoryChoices {
  std::optional<Slicing> slicing;
  std::shared_ptr<const Program> sliced;  // the result of that slicing, if a trial has made it
  std::optional<Measures> measures;       // for the kernels, under a budget
};

/// Under a budget, the choices for a canonical program that leave `margin` bytes and add the fewest cycles,
/// or else those that come closest.
MemoryChoices choose_measures(const Program& canonical, const PassRunner& run, int64_t margin = 0);

}  // namespace kiln
