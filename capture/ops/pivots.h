// What importers need of solvers.cpp beyond its ops.
#pragma once

#include "kiln/capture/tensor.h"

namespace kiln::ops {

/// The pivots that elimination finds in each matrix, along a last axis and as f32 or f64. One that took an
/// exchange of rows is negated, so their product is the determinant.
Tensor signed_pivots(const Tensor& a);

}  // namespace kiln::ops
