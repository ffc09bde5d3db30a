#include <algorithm>

#include "kiln/ir/analysis/kernel_body.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/passes/experts/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

bool is_packed_product(const Value* value) {
  return value->made_by<Matmul>() && value->rank() == 2 && unpacked_leaf(value->operand(1));
}

/// Whether it is such a product, or that with the few steps that a number format puts after it.
bool follows_product(const Value* value, int steps_left = 8) {
  const Node* node = value->producer();
  return is_packed_product(value) || (node && is_pointwise(node->op()) && steps_left > 0 &&
                                      std::ranges::any_of(node->operands(), [&](const Value* operand) {
                                        return follows_product(operand, steps_left - 1);
                                      }));
}

/// Makes some columns of matrices, from only the weights of those columns.
class Columns {
 public:
  Columns(const Builder& build, Dim start, Dim size) : build_(build), start_(start), size_(size) {}

  Value* of(Value* matrix) {
    if (!made_.contains(matrix)) made_[matrix] = make(matrix);
    return made_.at(matrix);
  }

 private:
  Value* make(Value* matrix) {
    const Node* node = matrix->producer();
    if (!follows_product(matrix) && !unpacked_leaf(matrix)) return build_.slice(matrix, 1, start_, size_);
    Values operands = node->operands();
    Op op = node->op();
    if (const auto* all = node->as<Unpack>()) {
      Unpack some = *all;
      some.columns = size_;
      op = some;
      operands[0] =
          build_.slice(operands[0], 0, floor_div(start_, panel_width), ceil_div(size_, panel_width));
    } else if (is_pointwise(op) || node->as<Matmul>()) {
      for (size_t i = node->as<Matmul>() ? 1 : 0; i < operands.size(); ++i) operands[i] = of(operands[i]);
    } else {
      return build_.slice(matrix, 1, start_, size_);
    }
    return build_.add_unfolded(op, operands);
  }

  const Builder& build_;
  Dim start_, size_;
  std::unordered_map<const Value*, Value*> made_;
};

Value* narrow(const Builder& build, const Node& node) {
  const auto* slice = node.as<Slice>();
  if (!slice || slice->steps != Ints{1, 1}) return nullptr;
  Value* whole = node.operand(0);
  const Dim start = slice->starts[1];
  if (start.is_constant() || !is_multiple(start, panel_width) || slice->shape[0] != whole->shape()[0] ||
      !whole->only_user() || !follows_product(whole))
    return nullptr;
  return Columns(build, start, slice->shape[1]).of(whole);
}

}  // namespace

bool narrow_products(Graph& graph) { return rewrite(graph, narrow); }

}  // namespace kiln
