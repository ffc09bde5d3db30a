#pragma once

#include "kiln/capture/tensor.h"

namespace kiln::torch {

DType unsigned_type(int64_t bytes);

/// The same bytes as elements of another type. If their size differs, so does that of the last axis.
Tensor reinterpreted(const Tensor& x, DType dtype);

}  // namespace kiln::torch
