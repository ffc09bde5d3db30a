// A product of (a - za) * sa and (b - zb) * sb, where a and b are bytes and the rest is the same along the
// depth, is (a b - za sum(b - zb) - zb sum(a)) * sa * sb. Its integer part is exact.

#include <algorithm>
#include <cmath>

#include "kiln/ir/primitives/rows.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/precision/passes.h"
#include "kiln/passes/precision/views.h"
#include "kiln/passes/precision/word_products.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// The most products of two centred bytes that an i32 is sure to hold.
constexpr int64_t deepest_sum = INT32_MAX / (255 * 255);

/// `(bytes - zero) * scale`. The last two have size 1 along each axis that they do not vary on.
struct Affine {
  Value* bytes;
  Value* zero;
  Value* scale;  // null for integers
};

/// `base`, seen through the views that lead to `like`.
Value* viewed_as(const Builder& build, const Value* like, Value* base) {
  const Node* view = like->producer();
  if (!view || !is_view(view->op())) return base;
  return build.add_unfolded(view->op(), {viewed_as(build, like->operand(0), base)});
}

/// A parameter without its repeats; null if it varies along any of the `summed` axes.
Value* without_repeats(const Builder& build, Value* parameter, const Ints& summed) {
  Value* base = before_views(parameter);
  if (base->type().elements() == 1) return build.reshape(base, Shape(parameter->rank(), 1));
  auto map = map_of_views(parameter);
  if (!map || std::ranges::any_of(summed, [&](int64_t axis) { return map->strides[axis] != 0; }))
    return nullptr;
  for (size_t axis = 0; axis < map->shape.size(); ++axis)
    if (map->strides[axis] == 0) map->shape[axis] = 1;
  return build.add(View{*map}, {base});
}

std::optional<Affine> match_affine(const Builder& build, Value* operand, const Ints& summed) {
  const auto parameter = [&](Value* whole) {
    return without_repeats(build, viewed_as(build, operand, whole), summed);
  };
  const Value* scaled = before_views(operand);
  const bool has_scale = operand->dtype() == DType::f32;
  if (has_scale && !(is_call(scaled, Fn::mul) && scaled->operand(0)->made_by<Cast>())) return std::nullopt;
  const Value* centred = has_scale ? scaled->operand(0)->operand(0) : scaled;
  const Value* widened = is_call(centred, Fn::sub) ? centred->operand(0) : centred;
  if (!widened->made_by<Widen>() || widened->dtype() != DType::i32) return std::nullopt;

  const Affine affine{viewed_as(build, operand, widened->operand(0)),
                      widened == centred ? build.filled({DType::i32, Shape(operand->rank(), 1)}, 0)
                                         : parameter(centred->operand(1)),
                      has_scale ? parameter(scaled->operand(1)) : nullptr};
  return affine.zero && (affine.scale || !has_scale) ? std::optional(affine) : std::nullopt;
}

/// Zero points beyond the range of the bytes could make sums overflow, and cannot stand for padding.
bool has_byte_for_zero(const Affine& affine) {
  const Value* origin = strip_views(affine.zero);
  if (origin->made_by<Cast>()) return origin->operand(0)->dtype() == affine.bytes->dtype();
  const auto zeros = known_array(affine.zero);
  const int64_t lowest = affine.bytes->dtype() == DType::i8 ? -128 : 0;
  return zeros && std::ranges::all_of(zeros->values<int64_t>(),
                                      [&](int64_t zero) { return zero >= lowest && zero < lowest + 256; });
}

/// The same numbers from bytes of `dtype`.
Affine with_bytes_of(const Builder& build, Affine affine, DType dtype) {
  if (affine.bytes->dtype() == dtype) return affine;
  Value* bytes = build.cast(before_broadcast(affine.bytes), dtype);
  bytes = build.add(Fn::bit_xor, {bytes, build.filled(bytes->type(), dtype == DType::u8 ? 128 : -128)});
  Value* zero =
      build.add(Fn::add, {affine.zero, build.filled(affine.zero->type(), dtype == DType::u8 ? 128 : -128)});
  return {build.broadcast(bytes, affine.bytes->shape()), zero, affine.scale};
}

bool is_zero(const Value* value) {
  const auto numbers = known_array(value);
  return numbers && std::ranges::all_of(numbers->values<int64_t>(), [](int64_t x) { return x == 0; });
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

Value* combine(const Builder& build, Fn fn, Value* a, Value* b) {
  Shape shape = a->shape();
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] == 1) shape[axis] = b->shape()[axis];
  return build.add(fn, {build.broadcast(a, shape), build.broadcast(b, shape)});
}

/// A kernel's padding reads as a byte of zero, so any other is written out.
void pad_with_zero_point(const Builder& build, Conv& conv, Affine& input) {
  if (!conv.window.is_padded() || is_zero(input.zero)) return;
  const auto on_all_axes = [](const Shape& spatial) { return joined(joined({0}, spatial), {0}); };
  input.bytes = build.add(Pad{on_all_axes(conv.window.pad_before), on_all_axes(conv.window.pad_after)},
                          {input.bytes, build.cast(build.reshape(input.zero, {}), DType::u8)});
  conv.window.pad_before = conv.window.pad_after = Shape(conv.window.rank());
}

Value* multiply_bytes(const Builder& build, const Node& node) {
  const DType dtype = node.result()->dtype();
  if ((dtype != DType::f32 && dtype != DType::i32) || !suits_words(node, DType::i8) || is_word_product(node))
    return nullptr;
  std::optional<Conv> conv = node.as<Conv>() ? std::optional(*node.as<Conv>()) : std::nullopt;
  const int64_t rank = node.result()->rank();
  const Ints depth_axes = conv ? first_axes(rank - 1) : Ints{rank - 2};
  if (product(pick(node.operand(1)->shape(), depth_axes)).constant() > deepest_sum) return nullptr;
  const auto first = match_affine(build, node.operand(0), conv ? first_axes(rank) : Ints{rank - 1});
  const auto second = first ? match_affine(build, node.operand(1), depth_axes) : std::nullopt;
  if (!second || !has_byte_for_zero(*first) || !has_byte_for_zero(*second) ||
      leave_the_range(*first, *second))
    return nullptr;
  Affine input = with_bytes_of(build, *first, DType::u8);
  const Affine weights = with_bytes_of(build, *second, DType::i8);
  if (conv && conv->groups != 1 && !is_zero(weights.zero)) return nullptr;
  if (conv) pad_with_zero_point(build, *conv, input);

  Value* sums = word_product(build, conv ? Op(*conv) : node.op(), input.bytes, weights.bytes);
  if (!is_zero(input.zero)) {
    Value* columns =
        build.add(Reduce{Reduction::sum, depth_axes},
                  {combine(build, Fn::sub, build.cast(weights.bytes, DType::i32), weights.zero)});
    sums = combine(build, Fn::sub, sums, combine(build, Fn::mul, columns, input.zero));
  }
  if (!is_zero(weights.zero)) {
    Value* rows = build.add(Reduce{Reduction::sum, {rank - 1}}, {build.cast(input.bytes, DType::i32)});
    if (conv) rows = build.add(Pool{Reduction::sum, conv->window}, {rows});
    sums = combine(build, Fn::sub, sums, combine(build, Fn::mul, rows, weights.zero));
  }
  if (!input.scale) return sums;
  return combine(build, Fn::mul, build.cast(sums, DType::f32),
                 combine(build, Fn::mul, input.scale, weights.scale));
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
