#include "kiln/capture/ops/positions.h"

#include "kiln/capture/ops/checked_positions.h"
#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/indexing.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/rows.h"

namespace kiln::ops {
namespace {

IndexMap diagonal_of(const Tensor& x, Dim offset, int64_t first, int64_t second) {
  const Ints axes = axis_indices({first, second}, x.rank()), others = other_axes(axes, x.rank());
  const Shape strides = IndexMap::dense(x.shape()).strides;
  const Dim row = max(-offset, 0), column = max(offset, 0), down = strides[axes[0]],
            across = strides[axes[1]];
  const Dim length = max(min(x.size(first) - row, x.size(second) - column), 0);
  return {joined(pick(x.shape(), others), {length}),
          joined(pick(strides, others), {length == 1 ? 0 : down + across}), row * down + column * across};
}

}  // namespace

Tensor index(const Operand& x, const std::vector<OptionalTensor>& indices) {
  if (std::ssize(indices) > x.rank()) refuse("{} has too few axes for {} indices", x.type(), indices.size());
  Ints axes;
  for (size_t axis = 0; axis < indices.size(); ++axis)
    if (indices[axis]) axes.push_back(axis);
  if (axes.empty()) return x;
  if (axes.size() == 1) return take(x, *indices[axes[0]], axes[0]);

  const auto position = [&](int64_t axis) { return checked_positions(*indices[axis], x.size(axis)); };
  Tensor flat = position(axes[0]);
  for (const int64_t axis : part(axes, 1)) flat = flat * x.size(axis) + position(axis);
  const int64_t count = std::ssize(axes);
  if (axes.back() - axes.front() + 1 == count)
    return take(flatten(x, axes.front(), axes.back()), flat, axes.front());
  return take(flatten(permute(x, joined(axes, other_axes(axes, x.rank()))), 0, count - 1), flat);
}

Tensor diagonal(const Operand& x, int64_t offset, int64_t first, int64_t second) {
  return emit(View{diagonal_of(x, offset, first, second)}, {x});
}

Tensor diagonal_scatter(const Operand& x, const Operand& values, int64_t offset, int64_t first,
                        int64_t second) {
  const IndexMap map = diagonal_of(x, offset, first, second);
  return emit(Update{map}, {x, full(map.shape, values, x.dtype())});
}

Tensor diff(const Operand& x, int64_t axis) {
  const Dim count = max(x.size(axis) - 1, 0);
  const Tensor earlier = narrow(x, axis, 0, count), later = narrow(x, axis, 1, count);
  return x.dtype() == DType::boolean ? later != earlier : later - earlier;
}

}  // namespace kiln::ops
