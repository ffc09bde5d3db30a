#include "kiln/passes/formats/operands.h"

#include <algorithm>

#include "kiln/ir/primitives/bitcast.h"
#include "kiln/ir/primitives/dequantize.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/passes/formats/formats.h"
#include "kiln/passes/padding.h"
#include "kiln/passes/precision/word_products.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/views.h"

namespace kiln {
namespace {

bool is_narrow_already(const Value* operand) {
  const Node* origin = strip_views(operand)->producer();
  return origin && (origin->as<Dequantize>() || unpacks(origin->op()));
}

/// [batch, positions..., taps..., channels], as a view of the input with its padding.
std::pair<Value*, IndexMap> windows_of(const Builder& build, const Node& convolution) {
  const Window& window = convolution.as<Conv>()->window;
  Value* input = cast_before_views(build, convolution.operand(0), DType::f32);
  if (window.is_padded()) input = build.add(padding_of(window), {input, build.filled({DType::f32, {}}, 0)});
  const std::optional<IndexMap> in_place = map_of_views(input);
  const IndexMap pixels = in_place.value_or(IndexMap::dense(input->shape()));
  IndexMap map{part(convolution.result()->shape(), 0, -1), part(pixels.strides, 0, -1), pixels.offset};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    map.strides[axis + 1] *= window.strides[axis];
    map.shape.emplace_back(window.size[axis]);
    map.strides.push_back(pixels.strides[axis + 1] * window.dilations[axis]);
  }
  map.shape.push_back(part(convolution.operand(1)->shape(), -2).front());
  map.strides.push_back(pixels.strides.back());
  return {in_place ? before_views(input) : input, map};
}

/// Rounds before the views that keep rows whole, where the kernel that makes them can do it.
Value* add_before_views(const Builder& build, const RoundRows& how, Value* rows) {
  const int64_t last = rows->rank() - 1;
  if (const auto* transpose = rows->made_by<Transpose>();
      how.rank == 1 && transpose && transpose->permutation.back() == last)
    return build.add(*transpose, {add_before_views(build, how, rows->operand(0))});
  if (how.rank > 1 || !rows->made_by<Broadcast>() || rows->operand(0)->shape().back() != rows->shape().back())
    return build.add(how, {rows});
  Value* distinct = add_before_views(build, how, rows->operand(0));
  return build.broadcast(distinct, joined(part(rows->shape(), 0, -1), {distinct->shape().back()}));
}

/// What `round_rows` does for bytes, in the nodes that a GPU has.
RoundedRows round_in_steps(const Builder& build, Value* rows) {
  const auto with_number = [&](Fn fn, Value* x, double number) {
    return build.add(fn, {x, build.filled(x->type(), number)});
  };
  const auto end_of_range = [&](Reduction end) {
    return with_number(combiner(end), build.add(Reduce{end, {rows->rank() - 1}}, {rows}), 0);
  };
  Value *low = end_of_range(Reduction::min), *high = end_of_range(Reduction::max);
  Value* step =
      with_number(Fn::max, with_number(Fn::div, build.add(Fn::sub, {high, low}), RoundRows::steps_of_bytes),
                  RoundRows::least_step);
  Value* zero = build.add(Fn::neg, {build.add(Fn::round, {build.add(Fn::div, {low, step})})});
  Value* steps = build.add(Fn::round, {with_repeated(build, Fn::div, rows, step)});
  return {build.cast(with_repeated(build, Fn::add, steps, zero), DType::u8), step, zero};
}

}  // namespace

bool is_float_product(const Node& node) {
  return (node.as<Matmul>() || node.as<Conv>() || node.as<Attention>()) &&
         (node.result()->dtype() == DType::f32 || is_half(node.result()->dtype()));
}

std::optional<Literal> weights_of(const Node& product) {
  const Value *given = product.operand(1), *distinct = before_broadcast(product.operand(1));
  const Shape one = product.as<Conv>() ? given->shape() : part(given->shape(), -2);
  const auto* constant = product.as<Attention>() ? nullptr : distinct->made_by<Constant>();
  const bool is_one = constant && part(distinct->shape(), -std::ssize(one)) == one &&
                      distinct->type().elements() == kiln::product(one) && kiln::product(one) != 0;
  return is_one ? std::optional(constant->value) : std::nullopt;
}

bool has_plain_rows(const Node& product) {
  const Conv* conv = product.as<Conv>();
  return conv ? conv->groups == 1 && !conv->window.is_padded() && kiln::product(conv->window.size) == 1
              : product.as<Matmul>() != nullptr;
}

bool keeps_its_format(const Node& product) {
  // Such a matmul makes positions, angles or coordinates, which need their digits, and has no time to save.
  const bool is_shallow = product.as<Matmul>() && provably_at_most(product.operand(0)->shape().back(), 4);
  return !is_float_product(product) || is_shallow ||
         std::ranges::any_of(product.operands(), is_narrow_already);
}

RowsAndMatrix::RowsAndMatrix(const Builder& build, const Node& product)
    : rows(cast_before_views(build, product.operand(0), DType::f32)),
      matrix(cast_before_views(build, product.operand(1), DType::f32)) {
  const Conv* conv = product.as<Conv>();
  if (!conv) return;
  const int64_t channels = std::ssize(conv->window.size);
  if (!has_plain_rows(product) || kiln::product(conv->window.strides) != 1) {
    auto [base, map] = windows_of(build, product);
    // An image that is still channels first is read in the order in which it lies.
    if (channels > 0 && !has_plain_rows(product) && map.strides.end()[-2] == 1) {
      const Ints order = joined({channels}, first_axes(channels));
      Ints whole = first_axes(channels + 1);
      for (const int64_t axis : order) whole.push_back(channels + 1 + axis);
      map = map.transposed(whole);
      matrix = build.transpose(matrix, joined(order, {channels + 1}));
    }
    rows = build.add(View{map}, {base});
    rank = channels + 1;
    if (has_plain_rows(product)) {
      rows = build.reshape(rows, joined(part(map.shape, 0, -rank), {map.shape.back()}));
      rank = 1;
    }
  }
  matrix = build.reshape(matrix, {kiln::product(part(matrix->shape(), 0, -1)), matrix->shape().back()});
}

RoundedRows round_rows(const Builder& build, Value* rows, const RoundRows& how, const Targets& targets) {
  if (targets.has_gpus() && how.to == DType::u8) return round_in_steps(build, rows);
  Value* rounded = add_before_views(build, how, rows);
  const int64_t last = rounded->rank() - 1, count = how.integers_for(how.depth_of(rows->shape()));
  const auto of_last_word = [&](int64_t element) { return build.slice(rounded, last, count + element, 1); };
  Value* bits = of_last_word(0);
  if (how.to == DType::u8) {
    Value* upper = build.cast(of_last_word(1), DType::u16);
    upper = build.add(Fn::shift_left, {upper, build.filled(upper->type(), 8)});
    bits = build.add(Fn::bit_or, {build.cast(bits, DType::u16), upper});
  }
  return {build.slice(rounded, last, 0, count),
          build.cast(build.add(Bitcast{DType::bf16}, {bits}), DType::f32),
          how.to == DType::u8 ? build.cast(of_last_word(2), DType::f32) : nullptr};
}

Value* multiply_integers(const Builder& build, const Op& product, Value* rows, Value* matrix) {
  const int64_t depth_axis = matrix->rank() - 2;
  matrix = with_zeros_after(build, matrix, depth_axis, rows->shape().back() - matrix->shape()[depth_axis]);
  if (!product.as<Conv>()) {
    matrix = build.broadcast(matrix, joined(part(rows->shape(), 0, -2), part(matrix->shape(), -2)));
    return build.cast(word_product(build, product, rows, matrix), DType::f32);
  }
  // Unlike a matmul, a window of one pixel keeps the axes that the epilogue may need.
  const size_t rank = product.as<Conv>()->window.rank();
  const Conv pointwise{{Ints(rank, 1), Ints(rank, 1), Ints(rank, 1), Shape(rank), Shape(rank)}};
  return build.cast(
      word_product(build, pointwise, rows, build.reshape(matrix, joined(Shape(rank, 1), matrix->shape()))),
      DType::f32);
}

}  // namespace kiln
