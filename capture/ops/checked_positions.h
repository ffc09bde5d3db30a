#pragma once

#include "kiln/capture/ops/indexing.h"

namespace kiln::ops {

/// The positions that `indices` name on an axis of that size, counted from its start. One that is out of
/// range fails the run.
Tensor checked_positions(const Tensor& indices, Dim size, NegativeIndex negative = NegativeIndex::from_end);

}  // namespace kiln::ops
