#include "kiln/passes/precision/word_products.h"

#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/windows.h"

namespace kiln {
namespace {

/// The innermost axis that is summed over.
Dim depth_of(const Value* weights) { return weights->shape()[weights->rank() - 2]; }

int64_t missing_from_word(Dim depth, DType element) {
  return -depth.constant() & (elements_in_word(element) - 1);
}

Value* with_zeros_after(const Builder& build, Value* x, int64_t axis, int64_t count) {
  if (count == 0) return x;
  Pad pad{Shape(x->rank()), Shape(x->rank())};
  pad.after[axis] = count;
  return build.add(pad, {x, build.filled({x->dtype(), {}}, 0)});
}

Value* with_zeros_after_each_group(const Builder& build, Value* x, int64_t groups, int64_t count) {
  if (groups == 1 || count == 0) return with_zeros_after(build, x, x->rank() - 1, count);
  const Shape pixels = part(x->shape(), 0, -1);
  Value* apart = build.reshape(x, joined(pixels, {groups, floor_div(x->shape().back(), groups)}));
  return build.reshape(with_zeros_after(build, apart, x->rank(), count),
                       joined(pixels, {x->shape().back() + groups * count}));
}

}  // namespace

bool suits_words(const Node& node) {
  const auto* conv = node.as<Conv>();
  if (!conv && !node.as<Matmul>()) return false;
  const Dim depth = depth_of(node.operand(1));
  if (!depth.is_constant() || depth == 0) return false;
  return !conv || !conv->is_depthwise(node.operand(1)->shape());
}

Value* word_product(const Builder& build, const Op& product, Value* input, Value* weights,
                    const Widen& of_input) {
  const int64_t missing = missing_from_word(depth_of(weights), weights->dtype());
  const int64_t groups = product.as<Conv>() ? product.as<Conv>()->groups : 1;
  return build.add(product,
                   {build.add(of_input, {with_zeros_after_each_group(build, input, groups, missing)}),
                    build.add(Widen{}, {with_zeros_after(build, weights, weights->rank() - 2, missing)})});
}

bool is_word_product(const Node& node) {
  if (node.operands().size() != 2 || !node.operand(0)->made_by<Widen>()) return false;
  const Value* weights = node.operand(1);
  const auto* packing = weights->made_by<Unpack>();
  if (!weights->made_by<Widen>() && !(packing && packing->in_words)) return false;
  const DType element = weights->operand(0)->dtype();
  return node.operand(0)->operand(0)->dtype() == (element == DType::i8 ? DType::u8 : element) &&
         element != DType::u8 && suits_words(node) && missing_from_word(depth_of(weights), element) == 0;
}

}  // namespace kiln
