// A product of (a - za) * sa and (b - zb) * sb, where a and b are bytes and the rest is the same along the
// depth, is (a b - za sum(b - zb) - zb sum(a)) * sa * sb. Its integer part is exact.

#include "kiln/passes/precision/affine_product.h"

#include "kiln/passes/padding.h"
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

/// A kernel's padding reads as a byte of zero, so any other is written out.
void pad_with_zero_point(const Builder& build, Conv& conv, Affine& input) {
  if (!conv.window.is_padded() || is_zero(input.zero)) return;
  input.bytes =
      build.add(padding_of(conv.window), {input.bytes, build.cast(build.reshape(input.zero, {}), DType::u8)});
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

bool is_depthwise(const Node& node) {
  return node.as<Conv>() && node.as<Conv>()->is_depthwise(node.operand(1)->shape());
}

}  // namespace

Ints depth_axes_of(const Node& node) {
  const int64_t rank = node.result()->rank();
  return node.as<Conv>() ? first_axes(rank - 1) : Ints{rank - 2};
}

bool has_exact_sums_of_bytes(const Node& node) {
  return (is_depthwise(node) || suits_words(node)) &&
         provably_at_most(product(pick(node.operand(1)->shape(), depth_axes_of(node))),
                          is_depthwise(node) ? deepest_float_sum : deepest_sum);
}

Value* multiply_affine(const Builder& build, const Node& node, const Affine& input, const Affine& weights) {
  Value* sums = is_depthwise(node) ? sum_in_floats(build, node, input, weights)
                                   : sum_in_words(build, node, input, weights, depth_axes_of(node));
  if (!input.scale) return build.cast(sums, DType::i32);
  return combine(build, Fn::mul, build.cast(sums, DType::f32),
                 combine(build, Fn::mul, input.scale, weights.scale));
}

}  // namespace kiln
