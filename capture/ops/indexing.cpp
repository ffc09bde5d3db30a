#include "kiln/capture/ops/indexing.h"

#include "kiln/capture/ops/checked_positions.h"
#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/nearby.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/ordered.h"

namespace kiln::ops {
namespace {

/// Whether a sort has found these indices, on an axis that is no longer than `limit`.
bool are_sorted_positions(const Tensor& indices, Dim limit) {
  const Value* source = strip_views(Recording::current().value_of(indices));
  const auto* sort = source->made_by<Argsort>();
  return sort && provably_at_most(source->operand(0)->shape()[sort->axes[0]], limit);
}

/// `take`, where the first `batch_axes` axes of `indices` run along with those of `x`.
Tensor take_in_batches(const Tensor& x, const Tensor& indices, int64_t axis, int64_t batch_axes,
                       bool wraps = true, const Ints& line = {}) {
  const IndexMap dense = IndexMap::dense(x.shape());
  const Shape picked = part(indices.shape(), batch_axes);
  const IndexMap map{with_axes(dense.shape, axis, picked),
                     with_axes(dense.strides, axis, Shape(picked.size())), 0};
  const Shape spread = joined(part(x.shape(), 0, batch_axes), Shape(x.rank() - batch_axes, 1));
  const Tensor everywhere = broadcast_to(reshape(indices, with_axes(spread, axis, picked)), map.shape);
  return emit(Gather{map, dense.strides[axis], x.size(axis), wraps,
                     are_sorted_positions(indices, x.size(axis)), false, line},
              {x, everywhere});
}

}  // namespace

Tensor take(const Operand& x, const Operand& indices, int64_t axis, NegativeIndex negative) {
  axis = axis_index(axis, x.rank());
  const Tensor positions = as_indices(indices);
  const bool wraps = negative == NegativeIndex::from_end;
  if (const auto index = positions.type().elements() == 1 ? known_dims(positions) : std::nullopt) {
    if (!wraps) require_at_most(0, index->front(), "the index must not be negative");
    const Shape shape = joined(joined(part(x.shape(), 0, axis), indices.shape()), part(x.shape(), axis + 1));
    return reshape(select(x, axis, index->front()), shape);
  }
  return take_in_batches(x, positions, axis, 0, wraps);
}

Tensor take_nearby(const Tensor& x, const Tensor& indices, int64_t axis, const Ints& line) {
  return indices.type().elements() == 1 ? take(x, indices, axis)
                                        : take_in_batches(x, indices, axis, 0, true, line);
}

Tensor embedding(const Operand& indices, const Operand& table) {
  return take(table, indices, 0, NegativeIndex::out_of_range);
}

Tensor gather(const Operand& x, const Operand& indices, int64_t axis, NegativeIndex negative) {
  axis = axis_index(axis, x.rank());
  require_rank(indices, x.rank(), x.rank(), "indices");
  for (int64_t other = 0; other < x.rank(); ++other)
    if (other != axis)
      require_at_most(indices.size(other), x.size(other), "the indices must fit the other axes");
  const IndexMap dense = IndexMap::dense(x.shape());
  IndexMap map = dense.sliced(Shape(x.rank()), Ints(x.rank(), 1), indices.shape());
  map.strides[axis] = 0;
  return emit(Gather{map, dense.strides[axis], x.size(axis), negative == NegativeIndex::from_end,
                     are_sorted_positions(indices, x.size(axis))},
              {x, as_indices(indices)});
}

Tensor gather_nd(const Operand& x, const Operand& indices, int64_t batch_axes) {
  const Dim depth = indices.size(-1);
  if (batch_axes < 0 || batch_axes >= indices.rank() || !depth.is_constant() ||
      depth.constant() > x.rank() - batch_axes)
    refuse("cannot index {} with {} after {} batch axes", x.type(), indices.type(), batch_axes);
  for (int64_t axis = 0; axis < batch_axes; ++axis)
    require_equal(indices.size(axis), x.size(axis), "the batch axes must match");

  const Tensor positions = as_indices(indices);
  Tensor flat = zeros(part(indices.shape(), 0, -1), DType::i64);
  for (int64_t i = 0; i < depth.constant(); ++i) {
    const Dim size = x.size(batch_axes + i);
    const Tensor position = checked_positions(select(positions, -1, i), size);
    flat = i == 0 ? position : flat * size + position;
  }
  const Shape& shape = x.shape();
  const int64_t end = batch_axes + depth.constant();
  const Shape merged = joined(part(shape, 0, batch_axes), {product(part(shape, batch_axes, end))});
  return take_in_batches(reshape(x, joined(merged, part(shape, end))), flat, batch_axes, batch_axes);
}

Tensor dynamic_slice(const Operand& x, int64_t axis, const Operand& start, Dim length) {
  axis = axis_index(axis, x.rank());
  require_at_most(length, x.size(axis), "the slice must fit in the axis");
  const IndexMap dense = IndexMap::dense(x.shape());
  const IndexMap map = dense.sliced(Shape(x.rank()), Ints(x.rank(), 1), with_size(x.shape(), axis, length));
  const Gather window{
      .map = map, .stride = dense.strides[axis], .limit = x.size(axis) - length + 1, .wraps = false};
  return emit(window, {x, broadcast_to(reshape(as_indices(start), {}), map.shape)});
}

Tensor one_hot(const Operand& indices, Dim classes, int64_t axis) {
  const Tensor positions = unsqueeze(as_indices(indices), {axis});
  return where(positions < 0, positions + classes, positions) ==
         along_axis(arange(classes), axis, positions.rank());
}

}  // namespace kiln::ops
