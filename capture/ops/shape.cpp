#include "kiln/capture/ops/shape.h"

#include <algorithm>

#include "kiln/capture/ops/emit.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/rows.h"

namespace kiln::ops {
namespace {

/// Replaces a -1 with the size that gives `elements` in all.
Shape completed(Shape shape, Dim elements) {
  const auto open = std::ranges::find(shape, Dim(-1));
  if (open == shape.end()) return shape;
  const Dim rest = -product(shape);
  if (std::ranges::count(shape, Dim(-1)) > 1 || rest == 0)
    refuse("the -1 in {} could be any size", to_string(shape));
  *open = floor_div(elements, rest);
  return shape;
}

/// Whether `size` is `min(whole, c)` with `c >= 2`, as for the first rows of a table of positions.
/// Neither can then be 1 unless both are, so they broadcast only by being equal. Knowing that keeps
/// `stretch` out of every later shape.
bool is_capped(Dim size, Dim whole) {
  const int64_t cap = size.bounds().max;
  return size != whole && cap >= 2 && cap != unbounded && size == min(whole, cap);
}

Dim broadcast_sizes(Dim a, Dim b) {
  if (is_capped(a, b)) return b;
  if (is_capped(b, a)) return a;
  // One order, whichever operand came first, so that equal shapes stay equal expressions.
  if (precedes(b, a)) std::swap(a, b);
  return stretch(b, a) == b ? b : stretch(a, b);
}

Shape with_rank(const Shape& shape, size_t rank) {
  return joined(Shape(rank - std::min(rank, shape.size()), 1), shape);
}

}  // namespace

Tensor reshape(const Operand& x, Shape shape) {
  shape = completed(std::move(shape), x.type().elements());
  return shape == x.shape() ? Tensor(x) : emit(Reshape{shape}, {x});
}

Tensor flatten(const Operand& x, int64_t first, int64_t last) {
  const Shape shape = with_rank(x.shape(), 1);
  const int64_t begin = axis_index(first, std::ssize(shape)), end = axis_index(last, std::ssize(shape)) + 1;
  if (begin >= end) refuse("axis {} comes after axis {}", first, last);
  return reshape(x,
                 joined(joined(part(shape, 0, begin), {product(part(shape, begin, end))}), part(shape, end)));
}

Tensor unflatten(const Operand& x, int64_t axis, Shape sizes) {
  axis = axis_index(axis, x.rank());
  sizes = completed(std::move(sizes), x.size(axis));
  require_equal(product(sizes), x.size(axis), fmt::format("axis {} must split into {}", axis, brief(sizes)));
  return reshape(x, joined(joined(part(x.shape(), 0, axis), sizes), part(x.shape(), axis + 1)));
}

Tensor squeeze(const Operand& x, const Ints& axes) {
  for (const int64_t axis : axes) require_equal(x.size(axis), 1, "a squeezed axis must have size 1");
  return reshape(x, pick(x.shape(), other_axes(axis_indices(axes, x.rank()), x.rank())));
}

Tensor unsqueeze(const Operand& x, const Ints& axes) {
  const int64_t rank = x.rank() + std::ssize(axes);
  const Ints kept = other_axes(axis_indices(axes, rank), rank);
  Shape shape(rank, 1);
  for (size_t i = 0; i < kept.size(); ++i) shape[kept[i]] = x.shape()[i];
  return reshape(x, shape);
}

Tensor permute(const Operand& x, const Ints& axes) {
  const Ints permutation = axis_indices(axes, x.rank());
  return permutation == first_axes(x.rank()) ? Tensor(x) : emit(Transpose{permutation}, {x});
}

Tensor transpose(const Operand& x, int64_t first, int64_t second) {
  Ints axes = first_axes(x.rank());
  std::swap(axes[axis_index(first, x.rank())], axes[axis_index(second, x.rank())]);
  return permute(x, axes);
}

Tensor moveaxis(const Operand& x, int64_t from, int64_t to) {
  Ints axes = other_axes({axis_index(from, x.rank())}, x.rank());
  axes.insert(axes.begin() + axis_index(to, x.rank()), from);
  return permute(x, axes);
}

Shape broadcast_shapes(const Shape& a, const Shape& b, CallSite) {
  Shape result = with_rank(a, b.size());
  const Shape other = with_rank(b, a.size());
  for (size_t axis = 0; axis < result.size(); ++axis) {
    const Dim left = result[axis], right = other[axis];
    if (left == right) continue;
    if (provably_different(left, right) && provably_different(left, 1) && provably_different(right, 1))
      refuse_misfit("cannot broadcast {} with {}", to_string(a), to_string(b));
    result[axis] = broadcast_sizes(left, right);
  }
  return result;
}

Tensor broadcast_to(const Operand& x, const Shape& shape) {
  if (x.rank() > std::ssize(shape))
    refuse_misfit("cannot broadcast {} to {}", to_string(x.shape()), to_string(shape));
  Shape source = with_rank(x.shape(), shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (source[axis].is_constant() || !is_capped(source[axis], shape[axis])) continue;
    require_at_most(shape[axis], source[axis].bounds().max,
                    "the input is longer than a table that the model slices to fit it");
    source[axis] = shape[axis];
  }
  const Tensor aligned = reshape(x, source);
  return source == shape ? aligned : emit(Broadcast{shape}, {aligned});
}

Tensors broadcast_tensors(const Tensors& tensors, CallSite) {
  Shape shape;
  for (const Tensor& tensor : tensors) shape = broadcast_shapes(shape, tensor.shape());
  Tensors results;
  for (const Tensor& tensor : tensors) results.push_back(broadcast_to(tensor, shape));
  return results;
}

Tensor tile(const Operand& x, const Shape& repeats) {
  const Shape sizes = with_rank(x.shape(), repeats.size()), counts = with_rank(repeats, x.rank());
  Shape spaced, repeated, result;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    spaced = joined(spaced, {1, sizes[axis]});
    repeated = joined(repeated, {counts[axis], sizes[axis]});
    result.push_back(counts[axis] * sizes[axis]);
  }
  return reshape(broadcast_to(reshape(x, spaced), repeated), result);
}

Tensor repeat_interleave(const Operand& x, Dim repeats, int64_t axis) {
  axis = axis_index(axis, x.rank());
  const Tensor spaced = unsqueeze(x, {axis + 1});
  return flatten(broadcast_to(spaced, with_size(spaced.shape(), axis + 1, repeats)), axis, axis + 1);
}

}  // namespace kiln::ops
