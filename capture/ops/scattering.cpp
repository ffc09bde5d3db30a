#include "kiln/capture/ops/scattering.h"

#include "kiln/capture/ops/checked_positions.h"
#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/indexing.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/capture/ops/sorting.h"
#include "kiln/ir/primitives/scatter.h"

namespace kiln::ops {
namespace {

Reduction reduction_of(Combine combine, DType dtype) {
  const bool is_logical = dtype == DType::boolean;
  if (combine == Combine::amin || combine == Combine::amax)
    return combine == Combine::amin ? Reduction::min : Reduction::max;
  if (combine == Combine::prod) return is_logical ? Reduction::min : Reduction::product;
  return is_logical ? Reduction::max : Reduction::sum;
}

/// Applies the options. `map` leaves `axis` of `x` to the indices.
Tensor write(const Tensor& x, int64_t axis, const IndexMap& map, const Tensor& indices, const Operand& values,
             const ScatterOptions& options) {
  const Tensor positions = broadcast_to(as_indices(indices), map.shape);
  const auto apply = [&](const Tensor& into, const Operand& what, std::optional<Reduction> reduction) {
    const Scatter op{map,
                     IndexMap::dense(x.shape()).strides[axis],
                     x.size(axis),
                     options.negative == NegativeIndex::from_end,
                     reduction.has_value(),
                     reduction.value_or(Reduction::sum)};
    return emit(op, {into, positions, full(map.shape, what, into.dtype())});
  };
  if (options.combine == Combine::replace) return apply(x, values, {});

  const Reduction reduction = reduction_of(options.combine, x.dtype());
  const bool averages = options.combine == Combine::mean;
  Tensor total = is_half(x.dtype()) ? widened(x) : averages ? cast(x, total_type(x.dtype())) : x;
  if (!options.include_self) total = apply(total, constant(identity_of(reduction, total.dtype())), {});
  total = apply(total, values.as(x.dtype()), reduction);
  if (!averages) return cast(total, x.dtype());
  const Tensor own = full(x.shape(), options.include_self, DType::i64);
  const Tensor count = cast(maximum(apply(own, 1, Reduction::sum), 1), total.dtype());
  return cast(is_float(x.dtype()) ? total / count : floor_divide(total, count), x.dtype());
}

}  // namespace

Tensor put(const Operand& x, const Operand& indices, const Operand& values, int64_t axis,
           const ScatterOptions& options) {
  axis = axis_index(axis, x.rank());
  const IndexMap map{with_axes(x.shape(), axis, indices.shape()),
                     with_axes(IndexMap::dense(x.shape()).strides, axis, Shape(indices.rank())), 0};
  return write(x, axis, map, reshape(indices, with_axes(Shape(x.rank(), 1), axis, indices.shape())), values,
               options);
}

Tensor scatter(const Operand& x, const Operand& indices, const Operand& values, int64_t axis,
               const ScatterOptions& options) {
  axis = axis_index(axis, x.rank());
  require_rank(indices, x.rank(), x.rank(), "indices");
  require_rank(values, 0, x.rank(), "values");
  const Shape shape = broadcast_shapes(indices.shape(), values.shape());
  for (int64_t other = 0; other < x.rank(); ++other)
    if (other != axis) require_at_most(shape[other], x.size(other), "the indices must fit the other axes");
  IndexMap map = IndexMap::dense(x.shape()).sliced(Shape(x.rank()), Ints(x.rank(), 1), shape);
  map.strides[axis] = 0;
  return write(x, axis, map, indices, values, options);
}

Tensor scatter_nd(const Operand& x, const Operand& indices, const Operand& values,
                  const ScatterOptions& options) {
  const Dim given = indices.size(-1);
  if (!given.is_constant() || given.constant() > x.rank())
    refuse("cannot index {} with {}", x.type(), indices.type());
  const int64_t depth = given.constant();
  Tensor flat = zeros(part(indices.shape(), 0, -1), DType::i64);
  for (int64_t axis = 0; axis < depth; ++axis)
    flat = flat * x.size(axis) + checked_positions(select(indices, -1, axis), x.size(axis), options.negative);
  const Tensor rows = reshape(x, joined({product(part(x.shape(), 0, depth))}, part(x.shape(), depth)));
  return reshape(put(rows, flat, values, 0, options), x.shape());
}

Tensor bincount(const Operand& x, Dim length, const OptionalTensor& weights) {
  const Tensor terms = weights ? cast(*weights, total_type(weights->dtype())) : ones({}, DType::i64);
  return put(zeros({length}, terms.dtype()), x, terms, 0,
             {.combine = Combine::sum, .negative = NegativeIndex::out_of_range});
}

Tensor histogram(const Operand& x, const Operand& levels) {
  const Tensor bins = searchsorted(levels, x, true);
  return bincount(bins, levels.size(0) + 1);
}

Tensor max_unpool(const Operand& x, const Operand& indices, const Shape& sizes) {
  require_rank(x, 3, unbounded, "an input");
  const Tensor planes = zeros({x.size(0), x.size(1), product(sizes)}, x.dtype());
  const ScatterOptions strict{.negative = NegativeIndex::out_of_range};
  return unflatten(scatter(planes, flatten(indices, 2), flatten(x, 2), 2, strict), 2, sizes);
}

}  // namespace kiln::ops
