#include "kiln/capture/ops/windows.h"

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/gradients.h"
#include "kiln/capture/ops/indexing.h"
#include "kiln/capture/ops/reductions.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/capture/ops/window_geometry.h"

namespace kiln::ops {
namespace {

Tensor channels_last(const Tensor& x) { return moveaxis(x, 1, -1); }
Tensor channels_first(const Tensor& x) { return moveaxis(x, -1, 1); }

Window pool_window(const Tensor& x, const Ints& size, const WindowOptions& options) {
  require_rank(x, 3, unbounded, "an input");
  const Ints sizes = window_size(size, x.rank() - 2);
  return window_of(sizes, sizes, options);
}

/// How many elements each window of an average covers, as [1, positions..., 1].
Tensor window_counts(const Tensor& x, Window window, const Window& counted) {
  Shape sizes = part(x.shape(), 2);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    sizes[axis] += counted.pad_before[axis] + counted.pad_after[axis];
    window.pad_before[axis] += -counted.pad_before[axis];
    window.pad_after[axis] += -counted.pad_after[axis];
  }
  if (!window.is_padded()) return full({}, product(window.size), x.dtype());
  return emit(Pool{Reduction::sum, window}, {ones(joined(joined({1}, sizes), {1}), x.dtype())});
}

/// Result `i` is the sum from `floor(i * length / count)` up to `ceil((i + 1) * length / count)`. It comes
/// with the number of its terms.
std::pair<Tensor, Tensor> summed_down(const Tensor& x, int64_t axis, Dim count) {
  require_at_most(1, count, "a pooled size must be positive");
  const Dim length = x.size(axis), whole = floor_div(length, count);
  if (whole * count == length) return {sum(unflatten(x, axis, {count, whole}), axis + 1), full({}, whole)};
  const Tensor i = unsqueeze(arange(count), {1}), begin = trunc_divide(i * length, count);
  const Tensor end = trunc_divide((i + 1) * length + (count - 1), count),
               positions = begin + arange(whole + 2);
  const auto aligned = [&](const Tensor& t) {
    return reshape(t, joined(t.shape(), Shape(x.rank() - axis - 1, 1)));
  };
  const Tensor terms = where(aligned(positions < end), take(x, minimum(positions, length - 1), axis), 0);
  return {sum(terms, axis + 1), aligned(flatten(end - begin))};
}

/// The first of equal elements gets all of the gradient, as in `max_pool`.
Tensor first_largest(const Tensor& x, int64_t axis) {
  Tensor largest = amax(x, axis);
  if (!is_float(x.dtype())) return largest;
  const auto to_first = [&](const Tensors& gradients) -> Tensors {
    const Tensor is_first = along_axis(arange(x.size(axis)), axis, x.rank()) == argmax(x, axis, true);
    return {where(is_first, unsqueeze(gradients[0], {axis}), 0)};
  };
  return with_gradient({largest}, {x}, to_first)[0];
}

/// Takes the same windows at the length of the longest, repeating the last element of the shorter ones.
Tensor largest_down(const Tensor& x, int64_t axis, Dim count) {
  require_at_most(1, count, "a pooled size must be positive");
  const Dim length = x.size(axis), whole = floor_div(length, count);
  if (whole * count == length) return first_largest(unflatten(x, axis, {count, whole}), axis + 1);
  const Tensor scaled = unsqueeze(arange(count), {1}) * length;
  const Tensor first = trunc_divide(scaled, count), last = trunc_divide(scaled + (length - 1), count);
  return first_largest(take(x, minimum(first + arange(whole + 2), last), axis), axis + 1);
}

}  // namespace

Tensor conv(const Operand& x, const Operand& weight, const OptionalTensor& bias, const WindowOptions& options,
            int64_t groups) {
  const Ints size = filter_size(x, weight);
  if (provably_different(x.size(1), weight.size(1) * groups))
    refuse("the weight {} in {} groups does not fit the channels of {}", weight.type(), groups, x.type());
  const Window window = window_of(size, Ints(size.size(), 1), options);
  const DType dtype = common_type({x, weight});
  const Tensor filter = permute(weight.as(dtype), joined(part(first_axes(x.rank()), 2), {1, 0}));
  const Tensor y = emit(Conv{window, groups}, {channels_last(x.as(dtype)), filter});
  return channels_first(bias ? y + broadcast_to(*bias, {y.size(-1)}) : y);
}

Tensor max_pool(const Operand& x, const Ints& size, const WindowOptions& options) {
  const Window window = pool_window(x, size, options);
  return channels_first(emit(Pool{Reduction::max, window}, {channels_last(x)}));
}

Tensor avg_pool(const Operand& x, const Ints& size, const WindowOptions& options, bool count_include_pad) {
  const Window window = pool_window(x, size, options);
  // What `ceil_mode` adds never counts.
  const WindowOptions padding{.padding = options.padding, .padding_after = options.padding_after};
  const Window counted = pool_window(x, size, count_include_pad ? padding : WindowOptions{});
  const Tensor wide = widened(x);
  const Tensor sums = emit(Pool{Reduction::sum, window}, {channels_last(wide)});
  return channels_first(narrowed(sums / window_counts(wide, window, counted), x));
}

Tensor max_pool_indices(const Operand& x, const Ints& size, const WindowOptions& options) {
  const Window window = pool_window(x, size, options);
  const Shape spatial = part(x.shape(), 2);
  const Tensor positions =
      taps(reshape(arange(product(spatial)), joined({1, 1}, spatial)), window, unbounded);
  const Tensor values = taps(x, window, 0), largest = unsqueeze(max_pool(x, size, options), {-1});
  return amin(where((values == largest) | isnan(values), positions, unbounded), -1);
}

Tensor lp_pool(const Operand& x, double order, const Ints& size, const WindowOptions& options) {
  const Pool sums{Reduction::sum, pool_window(x, size, options)};
  return channels_first(
      narrowed(pow(emit(sums, {pow(abs(widened(channels_last(x))), order)}), 1 / order), x));
}

Tensor adaptive_avg_pool(const Operand& x, const Shape& sizes) {
  const int64_t first = x.rank() - std::ssize(sizes);
  require_rank(x, std::ssize(sizes), unbounded, "an input");
  if (sizes == Shape(sizes.size(), 1)) return mean(x, part(first_axes(x.rank()), first), true);
  // Dividing only once keeps a whole mean of whole numbers exact.
  Tensor sums = widened(x), counts = ones({}, DType::i64);
  for (int64_t axis = first; axis < x.rank(); ++axis) {
    const auto [summed, terms] = summed_down(sums, axis, sizes[axis - first]);
    sums = summed;
    counts = counts * terms;
  }
  return narrowed(sums / cast(counts, sums.dtype()), x);
}

Tensor adaptive_max_pool(const Operand& x, const Shape& sizes) {
  require_rank(x, std::ssize(sizes), unbounded, "an input");
  Tensor result = x;
  // From the last axis, so that the first of a window's ties is the first in row-major order.
  for (int64_t back = 1; back <= std::ssize(sizes); ++back)
    result = largest_down(result, x.rank() - back, sizes.end()[-back]);
  return result;
}

}  // namespace kiln::ops
