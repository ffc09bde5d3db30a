#pragma once

#include "kiln/compiler/program.h"

namespace kiln {

/// How to slice a canonical program, if at all. Under a budget, that is the way that adds the fewest cycles
/// together with the other measures that it needs to leave `margin` bytes, or else the one that comes
/// closest.
std::optional<Slicing> choose_slicing(const Program& canonical, const PassRunner& run, int64_t margin = 0);

}  // namespace kiln
