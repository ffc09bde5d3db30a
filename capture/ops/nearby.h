#pragma once

#include "kiln/capture/tensor.h"

namespace kiln::ops {

/// `take` of a vector of indices that keep to a `line`, as Gather has it. Its result can be computed in
/// slices.
Tensor take_nearby(const Tensor& x, const Tensor& indices, int64_t axis, const Ints& line);

}  // namespace kiln::ops
