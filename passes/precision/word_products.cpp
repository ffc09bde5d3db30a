#include "kiln/passes/precision/word_products.h"

#include <utility>

#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/passes/padding.h"

namespace kiln {
namespace {

/// The innermost axis that is summed over.
Dim depth_of(const Value* weights) { return weights->shape()[weights->rank() - 2]; }

int64_t missing_from_word(Dim depth, DType element) {
  return -depth.constant() & (elements_in_word(element) - 1);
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

Value* convolve_words(const Builder& build, Conv conv, const Shape& result, Value* input, Value* weights,
                      const Widen& of_input) {
  Window& window = conv.window;
  const int64_t channels = depth_of(weights).constant(), axis = std::ssize(window.size);
  if (conv.groups != 1 || channels >= panel_width || missing_from_word(channels, DType::i8) == 0 ||
      axis == 0 || window.dilations.back() != 1)
    return word_product(build, conv, input, weights, of_input);

  // The last word of a row reaches into the next pixels, and has zero weights for them.
  const int64_t row = window.size.back() * channels, missing = missing_from_word(row, DType::i8);
  Pad pad{Shape(input->rank()), Shape(input->rank())};
  pad.before[axis] = std::exchange(window.pad_before.back(), 0);
  const Dim reach = (result[axis] - 1) * window.strides.back() + ceil_div(Dim(row + missing), channels);
  pad.after[axis] = max(reach - pad.before[axis] - input->shape()[axis], 0);
  window.pad_after.back() = 0;
  Value* padded = build.add(pad, {input, build.filled({DType::u8, {}}, 0)});

  Shape sizes = padded->shape();
  Ints steps(sizes.size(), 1);
  sizes[axis] = result[axis];
  steps[axis] = std::exchange(window.strides.back(), 1);
  IndexMap rows = IndexMap::dense(padded->shape()).sliced(Shape(sizes.size()), steps, sizes);
  rows.shape.back() = row + missing;
  rows.strides.back() = 1;

  window.size.back() = 1;
  Value* filter = build.reshape(weights, joined(to_shape(window.size), {row, result.back()}));
  return word_product(build, conv, build.add(View{rows}, {padded}),
                      with_zeros_after(build, filter, axis, missing), of_input);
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
