#include "kiln/ir/slices/cut.h"

#include "kiln/ir/primitives/movement.h"

namespace kiln {
namespace {

/// Where some rows of a dense tensor lie. The map's shape is `cut.apart` of the slice's.
IndexMap map_of_rows(const Shape& shape, const Cut& cut, Rows rows) {
  const Shape whole = cut.apart(shape);
  Shape starts(whole.size()), sizes = whole;
  starts[cut.apart_axis()] = rows.start * cut.span;
  sizes[cut.apart_axis()] = rows.count * cut.span;
  return block_of(whole, starts, sizes);
}

}  // namespace

Shape Cut::with_rows(Shape shape, Dim rows) const {
  shape[axis] = groups * rows * span;
  return shape;
}

Shape Cut::apart(const Shape& shape) const {
  if (groups == 1) return shape;
  return joined(joined(part(shape, 0, axis), {groups, floor_div(shape[axis], groups)}),
                part(shape, axis + 1));
}

Value* take_rows(const Builder& build, Value* tensor, const Cut& cut, Rows rows) {
  const Shape shape = cut.with_rows(tensor->shape(), rows.count);
  if (rows.start == 0 && shape == tensor->shape()) return tensor;
  return build.reshape(build.add_unfolded(View{map_of_rows(tensor->shape(), cut, rows)}, {tensor}), shape);
}

Value* put_rows(const Builder& build, Value* tensor, const Cut& cut, Rows rows, Value* slice) {
  const IndexMap map = map_of_rows(tensor->shape(), cut, rows);
  return build.add_unfolded(Update{map}, {tensor, build.reshape(slice, map.shape)});
}

}  // namespace kiln
