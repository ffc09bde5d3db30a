#pragma once

#include "kiln/capture/ops/scattering.h"

namespace kiln::torch {

using Write = std::function<Tensor(const Tensor& x, const Tensor& values, ops::Combine)>;

/// `write(x, values, combine)` with PyTorch's gradient, which goes to each of the values that replace one
/// element, whichever of them stays.
Tensor written(const Tensor& x, const Tensor& values, ops::Combine combine, const Write& write);

}  // namespace kiln::torch
