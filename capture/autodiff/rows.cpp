#include <cmath>
#include <utility>

#include "kiln/capture/autodiff/rules.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/primitives/ordered.h"
#include "kiln/ir/primitives/scatter.h"

namespace kiln::autodiff {
namespace {

using namespace ops;

Tensor from_the_end(Tensor (*running)(const Operand&, int64_t), const Tensor& x, int64_t axis) {
  return flip(running(flip(x, {axis}), axis), {axis});
}

}  // namespace

Tensor nonzero_factors(const Tensor& x) { return where(x == 0, 1, x); }

Tensor product_without(const Tensor& x, const Tensor& nonzero_product, const Tensor& zero_count) {
  return where(zero_count > cast(x == 0, zero_count.dtype()), 0, nonzero_product / nonzero_factors(x));
}

Tensor through_reduction(const Reduce& reduce, const Tensor& x, const Tensor& result,
                         const Tensor& gradient) {
  const Ints& axes = reduce.axes;
  if (reduce.reduction == Reduction::sum) return broadcast_to(gradient, x.shape());
  if (reduce.reduction == Reduction::product)
    return gradient * product_without(x, prod(nonzero_factors(x), axes, true), sum(x == 0, axes, true));
  // Ties share it.
  return where(x == result, gradient / sum(cast(x == result, DType::f32), axes, true), 0);
}

template <>
void pull_back(const Softmax& op, Step& step) {
  const auto& [axes, is_log] = op;
  const Tensor dy = widened(step.gradient()),
               shares = is_log ? exp(widened(step.result())) : widened(step.result());
  // A row that is masked out entirely is NaN. A model that then replaces it sends back zeros, which must stay
  // so.
  const Tensor y = where(isnan(shares) & (dy == 0), 0, shares);
  step.give(0, is_log ? dy - y * sum(dy, axes, true) : y * (dy - sum(dy * y, axes, true)));
}

template <>
void pull_back(const Normalize& op, Step& step) {
  const auto& [axes, epsilon, centred] = op;
  const Tensor x = widened(step[0]), y = widened(step.result()), dy = widened(step.gradient());
  const Tensor deviation = centred ? x - mean(x, axes, true) : x;
  const Tensor scale = rsqrt(mean(deviation * deviation, axes, true) + epsilon);
  step.give(0, ((centred ? dy - mean(dy, axes, true) : dy) - y * mean(dy * y, axes, true)) * scale);
}

template <>
void pull_back(const Accumulate& op, Step& step) {
  const auto& [reduction, axes, is_log] = op;
  const int64_t axis = axes[0];
  const Tensor x = widened(step[0]), y = widened(step.result()), dy = widened(step.gradient());
  if (is_log) {
    // The sum of dy[j] * exp(x[i] - y[j]) over j >= i, in logarithms, and so one sign at a time.
    const auto share = [&](const Tensor& signed_part) {
      const Tensor terms = where(signed_part > 0, log(signed_part) - y, -INFINITY);
      return exp(from_the_end(logcumsumexp, terms, axis) + x);
    };
    step.give(0, share(dy) - share(-dy));
  } else if (reduction == Reduction::sum) {
    step.give(0, from_the_end(cumsum, dy, axis));
  } else if (reduction == Reduction::product) {
    // Only the factors up to the first zero matter, and that one's gradient needs the products without it.
    const Tensor is_first_zero = (x == 0) & (cumsum(x == 0, axis) == 1);
    const Tensor skipping = cumprod(where(is_first_zero, 1, x), axis);
    step.give(0, where(is_first_zero, from_the_end(cumsum, dy * skipping, axis),
                       from_the_end(cumsum, dy * y, axis) / nonzero_factors(x)));
  } else {
    const Tensor holder = cummax(where(x == y, along_axis(arange(x.size(axis)), axis, x.rank()), 0), axis);
    Scatter to_holder{
        .map = IndexMap::dense(x.shape()), .limit = x.size(axis), .combines = true, .in_range = true};
    to_holder.stride = std::exchange(to_holder.map.strides[axis], 0);
    step.give(0, emit(to_holder, {zeros_like(x), holder, dy}));
  }
}

template <>
void pull_back(const Reduce& op, Step& step) {
  step.give(0, through_reduction(op, step[0], step.result(), step.gradient()));
}

}  // namespace kiln::autodiff
