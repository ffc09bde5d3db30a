// Which nodes can fail a run, and which writes are too large to keep a copy of in case one does.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// A write to state of up to this size is always preserved, which costs less than a kernel's launch.
inline constexpr int64_t largest_small_write = 4 << 10;

/// Whether this is a division of integers whose divisor is not known to be other than zero.
bool may_divide_by_zero(const Node& node);

/// Whether the run's inputs can make the node fail. A loop can, since it may run until it is cancelled.
bool can_fail(const Node& node);

/// Whether the effect changes a variable, or a remote buffer that means something to later runs.
bool changes_state(const Effect& effect);

bool writes_large_state(const Node& node);

}  // namespace kiln
