// A product of (a - za) * sa and (b - zb) * sb, where a and b are bytes and the rest is the same along the
// depth, is (a b - za sum(b - zb) - zb sum(a)) * sa * sb. Its integer part is exact.

#include <algorithm>
#include <cmath>

#include "kiln/ir/primitives/rows.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/precision/affine.h"
#include "kiln/passes/precision/passes.h"
#include "kiln/passes/precision/word_products.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// The most products of two centred bytes that an i32 is sure to hold, and that an f32 is.
constexpr int64_t deepest_sum = INT32_MAX / (255 * 255), deepest_float_sum = (1 << 24) / (255 * 255);

/// The same numbers from bytes of `dtype`.
Affine with_bytes_of(const Builder& build, Affine affine, DType dtype) {
  if (affine.bytes->dtype() == dtype) return affine;
  Value* bytes = build.cast(before_broadcast(affine.bytes), dtype);
  bytes = build.add(Fn::bit_xor, {bytes, build.filled(bytes->type(), dtype == DType::u8 ? 128 : -128)});
  Value* zero =
      build.add(Fn::add, {affine.zero, build.filled(affine.zero->type(), dtype == DType::u8 ? 128 : -128)});
  return {build.broadcast(bytes, affine.bytes->shape()), zero, affine.scale};
}

/// Whether the product of two scales is known to overflow or to lose digits, as each one's own need not.
bool leave_the_range(const Affine& a, const Affine& b) {
  const auto first = a.scale ? known_array(a.scale) : std::nullopt;
  const auto second = first ? known_array(b.scale) : std::nullopt;
  if (!second) return false;
  const std::vector<double> others = second->values<double>();
  return std::ranges::any_of(first->values<double>(), [&](double x) {
    return std::ranges::any_of(
        others, [&](double y) { return x * y != 0 && !std::isnormal(static_cast<float>(x * y)); });
  });
}

/// A kernel's padding reads as a byte of zero, so any other is written out.
void pad_with_zero_point(const Builder& build, Conv& conv, Affine& input) {
  if (!conv.window.is_padded() || is_zero(input.zero)) return;
  const auto on_all_axes = [](const Shape& spatial) { return joined(joined({0}, spatial), {0}); };
  input.bytes = build.add(Pad{on_all_axes(conv.window.pad_before), on_all_axes(conv.window.pad_after)},
                          {input.bytes, build.cast(build.reshape(input.zero, {}), DType::u8)});
  conv.window.pad_before = conv.window.pad_after = Shape(conv.window.rank());
}

/// For each output, the sum of the bytes that it is computed from.
Value* sums_of_rows(const Builder& build, const std::optional<Conv>& conv, Value* bytes, Dim columns) {
  const int64_t groups = conv ? conv->groups : 1;
  const Shape pixels = part(bytes->shape(), 0, -1);
  Value* grouped = build.reshape(bytes, joined(pixels, {groups, floor_div(bytes->shape().back(), groups)}));
  Value* sums = build.add(Reduce{Reduction::sum, {bytes->rank()}}, {build.cast(grouped, DType::i32)});
  sums = build.reshape(sums, joined(pixels, {groups}));
  if (conv) sums = build.add(Pool{Reduction::sum, conv->window}, {sums});
  if (groups == 1) return sums;
  const Shape outputs = part(sums->shape(), 0, -1);
  sums = build.broadcast(build.reshape(sums, joined(sums->shape(), {1})),
                         joined(outputs, {groups, floor_div(columns, groups)}));
  return build.reshape(sums, joined(outputs, {columns}));
}

Value* sum_in_words(const Builder& build, const Node& node, const Affine& first, const Affine& second,
                    const Ints& depth_axes) {
  std::optional<Conv> conv = node.as<Conv>() ? std::optional(*node.as<Conv>()) : std::nullopt;
  Affine input = with_bytes_of(build, first, DType::u8);
  const Affine weights = with_bytes_of(build, second, DType::i8);
  if (conv) pad_with_zero_point(build, *conv, input);

  // Calibration gives what a ReLU makes a zero point of 0, and a scale that fits its rare, largest values.
  const Widen of_input{.mostly_small = input.scale && is_zero(input.zero)};
  Value* sums =
      conv ? convolve_words(build, *conv, node.result()->shape(), input.bytes, weights.bytes, of_input)
           : word_product(build, node.op(), input.bytes, weights.bytes, of_input);
  if (!is_zero(input.zero)) {
    Value* columns =
        build.add(Reduce{Reduction::sum, depth_axes},
                  {combine(build, Fn::sub, build.cast(weights.bytes, DType::i32), weights.zero)});
    sums = combine(build, Fn::sub, sums, combine(build, Fn::mul, columns, input.zero));
  }
  if (is_zero(weights.zero)) return sums;
  Value* rows = sums_of_rows(build, conv, input.bytes, sums->shape().back());
  return combine(build, Fn::sub, sums, combine(build, Fn::mul, rows, weights.zero));
}

/// A depthwise convolution has no words to multiply. An f32 holds its few products exactly, and its kernel
/// converts the bytes as it reads them.
Value* sum_in_floats(const Builder& build, const Node& node, const Affine& input, const Affine& weights) {
  const auto centred = [&](const Affine& x) {
    return build.cast(combine(build, Fn::sub, build.cast(x.bytes, DType::i32), x.zero), DType::f32);
  };
  return build.add(node.op(), {centred(input), centred(weights)});
}

Value* multiply_bytes(const Builder& build, const Node& node) {
  const DType dtype = node.result()->dtype();
  const Conv* conv = node.as<Conv>();
  const bool is_depthwise = conv && conv->is_depthwise(node.operand(1)->shape());
  if ((dtype != DType::f32 && dtype != DType::i32) || !(is_depthwise || suits_words(node)) ||
      is_word_product(node))
    return nullptr;
  const int64_t rank = node.result()->rank();
  const Ints depth_axes = conv ? first_axes(rank - 1) : Ints{rank - 2};
  if (!provably_at_most(product(pick(node.operand(1)->shape(), depth_axes)),
                        is_depthwise ? deepest_float_sum : deepest_sum))
    return nullptr;
  const auto input = match_affine(build, node.operand(0), conv ? first_axes(rank) : Ints{rank - 1});
  const auto weights = input ? match_affine(build, node.operand(1), depth_axes) : std::nullopt;
  if (!weights || leave_the_range(*input, *weights)) return nullptr;
  Value* sums = build.cast(is_depthwise ? sum_in_floats(build, node, *input, *weights)
                                        : sum_in_words(build, node, *input, *weights, depth_axes),
                           dtype);
  return input->scale ? combine(build, Fn::mul, sums, combine(build, Fn::mul, input->scale, weights->scale))
                      : sums;
}

Value* cast_unless_multiplied(const Builder& build, const Node& node) {
  const Value* result = node.result();
  const auto multiplies = [](const Node* user) { return is_word_product(*user); };
  if (!node.as<Widen>() || (!result->is_output() && std::ranges::all_of(result->users(), multiplies)))
    return nullptr;
  return build.cast(node.operand(0), result->dtype());
}

}  // namespace

bool use_integer_products(Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), [](const Node* node) { return node->as<Widen>() != nullptr; }))
    return false;
  bool changed = rewrite(graph, multiply_bytes);
  // Matching leaves behind the views of what did not fit.
  remove_dead_code(graph);
  // A product that loses one `widen` has no use for the other.
  while (rewrite(graph, cast_unless_multiplied)) changed = true;
  return changed;
}

}  // namespace kiln
