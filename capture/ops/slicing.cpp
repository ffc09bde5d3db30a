#include "kiln/capture/ops/slicing.h"

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/indexing.h"
#include "kiln/capture/ops/nearby.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/ir/primitives/movement.h"

namespace kiln::ops {
namespace {

Dim from_start(Dim position, Dim size) {
  const Dim is_negative = min(max(-position, 0), 1);
  return position + is_negative * size;
}

/// A slice's bound, as a position between `first` and `first + size`.
Dim clamped(Dim bound, Dim size, Dim first) {
  if (provably_at_most(beyond_any_axis, bound)) return first + size;
  if (provably_at_most(bound, -beyond_any_axis)) return first;
  // The last `size` positions are all of them, even where there are none.
  if (first == 0 && bound == -size) return 0;
  if (bound == INT32_MAX && !size.is_constant()) {
    require_at_most(size, bound, "an axis that is sliced up to the largest 32-bit number must end there");
    return first + size;
  }
  return max(min(from_start(bound, size), first + size), first);
}

Slice slice_of(const Tensor& x, int64_t axis, Dim start, Dim count, int64_t step) {
  Ints steps(x.rank(), 1);
  steps[axis_index(axis, x.rank())] = step;
  return {with_size(Shape(x.rank()), axis, start), steps, with_size(x.shape(), axis, count)};
}

Tensor strided(const Tensor& x, int64_t axis, Dim start, Dim count, int64_t step) {
  return start == 0 && count == x.size(axis) && step == 1 ? x
                                                          : emit(slice_of(x, axis, start, count, step), {x});
}

Shape positive_parts(Shape amounts) {
  for (Dim& amount : amounts) amount = max(amount, 0);
  return amounts;
}

void expect_padding(const Tensor& x, const Shape& before, const Shape& after) {
  if (before.size() != x.rank() || after.size() != x.rank())
    refuse("expected padding for each axis of {}, got {} and {}", x.type(), to_string(before),
           to_string(after));
}

/// Applies the negative amounts of a padding.
Tensor cropped(Tensor x, const Shape& before, const Shape& after) {
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim first = max(-before[axis], 0);
    x = strided(x, axis, first, x.size(axis) - first - max(-after[axis], 0), 1);
  }
  return x;
}

/// The positions in an axis of `size` that stand for these, which may lie outside it.
Tensor folded_back(const Tensor& positions, Dim size, PadMode mode) {
  if (mode == PadMode::edge) return clip(positions, 0, size - 1);
  if (mode == PadMode::wrap) return positions % max(size, 1);
  return (size - 1) - abs(positions % max(2 * size - 2, 1) - (size - 1));
}

/// The number of the diagonal on which each element of a matrix lies.
Tensor diagonals(const Tensor& x) { return arange(x.size(-1)) - unsqueeze(arange(x.size(-2)), {1}); }

}  // namespace

Tensor slice(const Operand& x, int64_t axis, Dim start, Dim stop, int64_t step) {
  if (step == 0) refuse("a step must not be 0");
  step = std::max(-beyond_any_axis, std::min(step, beyond_any_axis));
  const Dim size = x.size(axis), first = step > 0 ? 0 : -1;
  const Dim begin = clamped(start, size, first), end = clamped(stop, size, first);
  Dim span = step > 0 ? end - begin : begin - end;
  // Cutting a few off each end is written without the clamps, so that x[1:] and x[:-1] have one size.
  const bool starts_near = start.is_constant() && start.constant() >= 0 && start.constant() < INT32_MAX;
  const bool stops_near =
      end == size || (stop.is_constant() && stop.constant() < 0 && stop.constant() > -INT32_MAX);
  if (step > 0 && starts_near && stops_near) span = size - start + (end == size ? 0 : stop);
  const Dim count = ceil_div(max(span, 0), std::abs(step));
  return strided(x, axis, begin, count, provably_at_most(count, 1) ? 1 : step);
}

Tensor narrow(const Operand& x, int64_t axis, Dim start, Dim length) {
  return strided(x, axis, from_start(start, x.size(axis)), length, 1);
}

Tensor select(const Operand& x, int64_t axis, Dim index) {
  const std::string reason =
      fmt::format("index {} must be in range for an axis of size {}", brief(index), brief(x.size(axis)));
  require_at_most(-x.size(axis), index, reason);
  require_at_most(index, x.size(axis) - 1, reason);
  return squeeze(narrow(x, axis, index, 1), {axis});
}

Tensor flip(const Operand& x, const Ints& axes) {
  Tensor result = x;
  for (const int64_t axis : axis_indices(axes, x.rank()))
    result = strided(result, axis, x.size(axis) - 1, x.size(axis), -1);
  return result;
}

Tensors split(const Operand& x, const Shape& sizes, int64_t axis) {
  Dim total;
  for (const Dim size : sizes) total += size;
  require_equal(total, x.size(axis), fmt::format("the pieces {} must add up to the axis", brief(sizes)));
  Tensors pieces;
  Dim start;
  for (const Dim size : sizes) {
    pieces.push_back(strided(x, axis, start, size, 1));
    start += size;
  }
  return pieces;
}

Tensor concat(const Tensors& tensors, int64_t axis, CallSite) {
  if (tensors.empty()) refuse("there are no tensors to join");
  std::vector<Operand> operands;
  for (const Tensor& tensor : tensors) operands.push_back(Operand(tensor));
  const DType dtype = common_type(operands);
  Tensors pieces;
  for (const Tensor& tensor : tensors) pieces.push_back(cast(tensor, dtype));
  axis = axis_index(axis, pieces[0].rank());
  return pieces.size() == 1 ? pieces[0] : emit(Concat{axis}, pieces);
}

Tensor stack(const Tensors& tensors, int64_t axis, CallSite) {
  Tensors pieces;
  for (const Tensor& tensor : tensors) pieces.push_back(unsqueeze(tensor, {axis}));
  return concat(pieces, axis);
}

Tensor roll(const Operand& x, Dim shift, int64_t axis) {
  const Dim size = x.size(axis), moved = shift - floor_div(shift, max(size, 1)) * max(size, 1);
  const Tensors pieces = split(x, {size - moved, moved}, axis);
  return concat({pieces[1], pieces[0]}, axis);
}

Tensor unfold(const Operand& x, int64_t axis, Dim size, Dim step, int64_t dilation) {
  axis = axis_index(axis, x.rank());
  const Dim extent = (size - 1) * dilation + 1;
  require_at_most(1, min(step, dilation), "a step and a dilation must be positive");
  require_at_most(extent, x.size(axis), "the window must fit in the axis");
  IndexMap map = IndexMap::dense(x.shape());
  map.shape = joined(with_size(map.shape, axis, floor_div(x.size(axis) - extent, step) + 1), {size});
  map.strides.push_back(map.strides[axis] * dilation);
  map.strides[axis] *= step;
  return emit(View{map.broadcast(map.shape)}, {x});
}

Tensor slice_scatter(const Operand& x, const Operand& values, int64_t axis, Dim start, int64_t step) {
  require_rank(values, x.rank(), x.rank(), "values");
  const Dim first = from_start(start, x.size(axis)), count = values.size(axis);
  require_at_most(1, step, "a step must be positive");
  require_at_most(0, min(first, x.size(axis) - 1 - first - (count - 1) * step) * min(count, 1),
                  "the values must lie inside the tensor");
  const Slice place = slice_of(x, axis, first, count, step);
  const IndexMap map = IndexMap::dense(x.shape()).sliced(place.starts, place.steps, place.shape);
  return emit(Update{map}, {x, full(place.shape, values, x.dtype())});
}

Tensor pad(const Operand& x, const Shape& before, const Shape& after, const Operand& value) {
  expect_padding(x, before, after);
  const Pad added{positive_parts(before), positive_parts(after)};
  const bool adds_nothing = added.before == Shape(x.rank()) && added.after == Shape(x.rank());
  return cropped(adds_nothing ? Tensor(x) : emit(added, {x, reshape(value.as(x.dtype()), {})}), before,
                 after);
}

Tensor pad(const Operand& x, const Shape& before, const Shape& after, PadMode mode) {
  expect_padding(x, before, after);
  Tensor result = cropped(x, before, after);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const Dim size = result.size(axis), first = -max(before[axis], 0), end = size + max(after[axis], 0);
    if (first == 0 && end == size) continue;
    // In this form the compiler can see that the middle is only copied.
    const auto border = [&](Dim from, Dim to) { return folded_back(arange(from, to), size, mode); };
    const Dim front = -first, back = end - size;
    const Ints line = mode == PadMode::wrap || !is_static({front, back})
                          ? Ints{}
                          : Ints{1, 1, (-front - 2 * back).constant(), front.constant()};
    result = take_nearby(result, concat({border(first, 0), arange(size), border(size, end)}), axis, line);
  }
  return result;
}

Tensor tril(const Operand& x, const Operand& diagonal) { return where(diagonals(x) <= diagonal, x, false); }
Tensor triu(const Operand& x, const Operand& diagonal) { return where(diagonals(x) >= diagonal, x, false); }

}  // namespace kiln::ops
