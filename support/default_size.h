#pragma once

#include <cstdint>

namespace kiln {

/// What the planner and the tools take a size to be when they know nothing of it.
inline constexpr int64_t default_symbol_value = 128;

}  // namespace kiln
