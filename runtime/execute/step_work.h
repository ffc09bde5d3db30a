#pragma once

#include "kiln/runtime/execute/step_time.h"
#include "kiln/runtime/memory/memory.h"

namespace kiln::loader {

/// Adds to a profile the arithmetic and the bytes of a step, at the sizes with which it has just run.
[[gnu::cold]] void add_work(const fb::Step& step, const Memory& memory, StepTime& time);

}  // namespace kiln::loader
