#include "kiln/capture/ops/reductions.h"

#include <algorithm>
#include <cmath>

#include "kiln/capture/ops/activations.h"
#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/gradients.h"
#include "kiln/capture/ops/math.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/ir/primitives/rows.h"

namespace kiln::ops {
namespace {

/// Drops the axes of size 1 that a reduction of `x` has left, unless they are to be kept.
Tensor finished(const Tensor& reduced, const Axes& axes, bool keepdims) {
  return keepdims ? reduced : squeeze(reduced, axes.of(reduced));
}

Tensor reduce(Reduction reduction, const Tensor& x, const Axes& axes, bool keepdims) {
  const Ints along = axes.of(x);
  return along.empty() ? x : finished(emit(Reduce{reduction, along}, {x}), axes, keepdims);
}

Dim count_of(const Tensor& x, const Axes& axes) { return product(pick(x.shape(), axes.of(x))); }

Tensor first_position(const Tensor& x, const Tensor& extreme, int64_t axis, bool keepdims) {
  require_at_most(1, x.size(axis), "an empty axis has no extreme");
  const Tensor positions = along_axis(arange(x.size(axis)), axis, x.rank());
  return amin(where((x == extreme) | isnan(x), positions, unbounded), axis, keepdims);
}

}  // namespace

Ints Axes::of(const Tensor& x) const {
  Ints axes = axes_ ? axis_indices(*axes_, x.rank()) : first_axes(x.rank());
  std::ranges::sort(axes);
  return axes;
}

Tensor sum(const Operand& x, const Axes& axes, bool keepdims) {
  return reduce(Reduction::sum, cast(x, total_type(x.dtype())), axes, keepdims);
}

Tensor prod(const Operand& x, const Axes& axes, bool keepdims) {
  return reduce(Reduction::product, cast(x, total_type(x.dtype())), axes, keepdims);
}

Tensor mean(const Operand& x, const Axes& axes, bool keepdims) {
  return finished(narrowed(sum(widened(x), axes, true) / count_of(x, axes), x), axes, keepdims);
}

Tensor amin(const Operand& x, const Axes& axes, bool keepdims) {
  return reduce(Reduction::min, x, axes, keepdims);
}

Tensor amax(const Operand& x, const Axes& axes, bool keepdims) {
  return reduce(Reduction::max, x, axes, keepdims);
}

Tensor all(const Operand& x, const Axes& axes, bool keepdims) {
  return amin(cast(x, DType::boolean), axes, keepdims);
}

Tensor any(const Operand& x, const Axes& axes, bool keepdims) {
  return amax(cast(x, DType::boolean), axes, keepdims);
}

Tensor logsumexp(const Operand& x, const Axes& axes, bool keepdims) {
  const Tensor v = widened(x), largest = amax(detach(v), axes, true),
               shift = where(isfinite(largest), largest, 0);
  return finished(narrowed(log(sum(exp(v - shift), axes, true)) + shift, x), axes, keepdims);
}

Tensor var(const Operand& x, const Axes& axes, bool keepdims, double correction) {
  const Tensor v = widened(x), freedom = relu(full({}, count_of(x, axes), v.dtype()) - correction);
  return narrowed(sum(square(v - mean(v, axes, true)), axes, keepdims) / freedom, x);
}

Tensor vector_norm(const Operand& x, double order, const Axes& axes, bool keepdims) {
  const Tensor v = widened(x);
  const auto total = [&](const Tensor& terms) { return sum(terms, axes, keepdims); };
  if (std::isinf(order)) return narrowed((order > 0 ? amax : amin)(abs(v), axes, keepdims), x);
  if (order == 0) return narrowed(total(v != 0), x);
  if (order == 1) return narrowed(total(abs(v)), x);
  // A norm of 0 has the gradient 0, and so has an element of 0.
  const Tensor powers = total(order == 2 ? v * v : pow(where(v == 0, 0, abs(v)), order));
  // As an f32, a third would miss the root of a cube.
  const Tensor norm = order == 2 ? sqrt(powers) : cast(pow(cast(powers, DType::f64), 1 / order), v.dtype());
  return narrowed(with_slope(norm, powers, [&] { return where(powers == 0, 0, norm / (powers * order)); }),
                  x);
}

Tensor normalize(const Operand& x, double order, const Axes& axes, double epsilon) {
  const Tensor v = widened(x);
  return narrowed(v / maximum(vector_norm(v, order, axes, true), epsilon), x);
}

Tensor argmax(const Operand& x, int64_t axis, bool keepdims) {
  return first_position(x, amax(x, axis, true), axis, keepdims);
}

Tensor argmin(const Operand& x, int64_t axis, bool keepdims) {
  return first_position(x, amin(x, axis, true), axis, keepdims);
}

}  // namespace kiln::ops
