#pragma once

#include <cmath>

#include "kiln/capture/ops.h"

namespace kiln::onnx {

/// For `argmax` or `argmin`, which pick any NaN. ONNX Runtime starts from the first element and moves on only
/// to a better one, so it picks a NaN only there. Converters rely on that, for missing values.
inline Tensor with_later_nans_as(double worst, const Tensor& x, int64_t axis) {
  using namespace ops;
  if (!is_float(x.dtype())) return x;
  const Tensor last = moveaxis(x, axis, -1);
  return moveaxis(where(isnan(last) & (arange(x.size(axis)) > 0), worst, last), -1, axis);
}

inline Tensor best_position(const Tensor& x, int64_t axis) {
  return ops::argmax(with_later_nans_as(-HUGE_VAL, x, axis), axis);
}

}  // namespace kiln::onnx
