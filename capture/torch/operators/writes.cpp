#include "kiln/capture/torch/operators/writes.h"

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/gradients.h"

namespace kiln::torch {

Tensor written(const Tensor& x, const Tensor& values, ops::Combine combine, const Write& write) {
  Tensor result = write(x, values, combine);
  if (combine != ops::Combine::replace || !is_float(x.dtype())) return result;
  const auto cleared_and_added = [&](const Tensors& given) {
    return Tensors{write(write(given[0], ops::zeros_like(given[1]), combine), given[1], ops::Combine::sum)};
  };
  const auto rule = [&](const Tensors& gradients) {
    // The write is linear, so zeros serve for its operands, which then need not be kept.
    return ops::vjp(cleared_and_added, {ops::zeros_like(x), ops::zeros_like(values)}, gradients).gradients;
  };
  return ops::with_gradient({result}, {x, values}, rule)[0];
}

}  // namespace kiln::torch
