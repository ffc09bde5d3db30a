#include "kiln/ir/builder.h"

#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/movement.h"

namespace kiln {

Value* Builder::add(Op op, Values operands) const {
  const Node* node = graph_.add(std::move(op), std::move(operands), source_, before_);
  // The unfolded node is left to dead-code removal: erasing it could erase operands that the caller still
  // holds.
  if (auto folded = fold(graph_, *node)) node = graph_.add(std::move(*folded), {}, source_, before_);
  return node->result();
}

Value* Builder::add_unfolded(Op op, Values operands) const {
  return graph_.add(std::move(op), std::move(operands), source_, before_)->result();
}

Value* Builder::constant(Literal value) const { return add(Constant{std::move(value)}); }

Value* Builder::filled(const TensorType& type, double value) const {
  return broadcast(constant(Array::of<double>(type.dtype, Ints(type.rank(), 1), {value})), type.shape);
}

Value* Builder::reshape(Value* x, const Shape& shape) const {
  return x->shape() == shape ? x : add(Reshape{shape}, {x});
}

Value* Builder::transpose(Value* x, const Ints& permutation) const {
  return permutation == first_axes(x->rank()) ? x : add(Transpose{permutation}, {x});
}

Value* Builder::swap_last_axes(Value* x) const {
  return transpose(x, joined(first_axes(x->rank() - 2), {x->rank() - 1, x->rank() - 2}));
}

Value* Builder::broadcast(Value* x, const Shape& shape) const {
  if (x->rank() < std::ssize(shape)) x = reshape(x, joined(Shape(shape.size() - x->rank(), 1), x->shape()));
  return x->shape() == shape ? x : add(Broadcast{shape}, {x});
}

Value* Builder::cast(Value* x, DType dtype) const { return x->dtype() == dtype ? x : add(Cast{dtype}, {x}); }

Value* Builder::slice(Value* x, int64_t axis, Dim start, Dim size) const {
  if (start == 0 && size == x->shape()[axis]) return x;
  Slice slice{Shape(x->rank()), Ints(x->rank(), 1), x->shape()};
  slice.starts[axis] = start;
  slice.shape[axis] = size;
  return add(slice, {x});
}

}  // namespace kiln
