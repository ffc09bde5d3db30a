#include <utility>

#include "kiln/ir/primitives/products.h"
#include "kiln/passes/formats/formats.h"
#include "kiln/passes/formats/operands.h"
#include "kiln/passes/precision/word_products.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/winograd.h"
#include "kiln/target/cost_model.h"

namespace kiln {
namespace {

// Below these, rounding the operands takes longer than the products save.
constexpr int64_t fewest_columns = 16, fewest_weights = 512, fewest_queries = 16, narrowest_head = 16;
constexpr int64_t fewest_columns_of_windows = 32, fewest_rows_for_a_variable_matrix = 256;
/// Each window is stored as a row of its own, so each pixel is stored once for every window that holds it.
constexpr int64_t most_windows_of_a_pixel = 16;

constexpr RoundRows for_weights{.length = RoundRows::length_of_weights};

/// A body's weights are among its inputs, and are rounded outside it later.
bool may_be_constant(const Value* matrix) {
  const Value* origin = strip_views(matrix);
  return !origin->producer() || origin->made_by<Constant>();
}

bool pays(const Node& node) {
  const Shape& result = node.result()->shape();
  const Conv* conv = node.as<Conv>();
  const int64_t columns = typical_value(result.back());
  const int64_t depth = product(part(node.operand(1)->shape(), conv ? 0 : -2, -1)).constant();
  const int64_t rows = typical_value(product(part(result, conv ? 0 : -2, -1)));
  const bool suits_windows =
      has_plain_rows(node) ||
      (conv->groups == 1 && columns >= fewest_columns_of_windows &&
       product(conv->window.size) <= most_windows_of_a_pixel * product(conv->window.strides));
  return suits_windows && columns >= fewest_columns && depth * columns >= fewest_weights &&
         depth <= RoundRows::longest_row &&
         (may_be_constant(node.operand(1)) || rows >= fewest_rows_for_a_variable_matrix);
}

Value* attend(const Builder& build, const Node& node) {
  Attention attention = *node.as<Attention>();
  const Shape queries = part(node.operand(0)->shape(), -2), values = part(node.operand(2)->shape(), -2);
  if (std::exchange(attention.in_i16, true) || !is_static({queries[1], values[1]}) ||
      !is_multiple(queries[1], 2) || typical_value(min(queries[1], values[1])) < narrowest_head ||
      typical_value(min(queries[0], values[0])) < fewest_queries)
    return nullptr;
  return build.add(attention, node.operands());
}

Value* multiply(const Builder& build, const Op& product, Value* rows, int64_t rank, Value* matrix,
                const Targets& targets) {
  const RoundedRows input = round_rows(build, rows, {.rank = rank}, targets);
  Value* distinct = before_broadcast(matrix);
  if (part(distinct->shape(), -2) != part(matrix->shape(), -2)) distinct = matrix;
  const RoundedRows columns = round_rows(build, build.swap_last_axes(distinct), for_weights, targets);
  Value* sums = multiply_integers(build, product, input.integers, build.swap_last_axes(columns.integers));
  return with_repeated(build, Fn::mul,
                       with_repeated(build, Fn::mul, sums, build.swap_last_axes(columns.step)), input.step);
}

/// Folding makes one constant of these, and `keep_weights_narrow` finds the integers in it again.
Value* with_rounded_weights(const Builder& build, const Node& node, const Targets& targets) {
  const std::optional<Literal> weights = weights_of(node);
  if (!weights) return nullptr;
  const Shape& shape = weights->type().shape;
  const Dim depth = product(part(shape, 0, -1));
  Value* matrix = build.reshape(build.cast(build.constant(*weights), DType::f32), {depth, shape.back()});
  const RoundedRows columns = round_rows(build, build.swap_last_axes(matrix), for_weights, targets);
  Value* integers = build.cast(build.slice(columns.integers, 1, 0, depth), DType::f32);
  Value* rounded =
      build.reshape(build.swap_last_axes(with_repeated(build, Fn::mul, integers, columns.step)), shape);
  return build.add(node.op(), {node.operand(0), build.broadcast(rounded, node.operand(1)->shape())});
}

}  // namespace

Value* in_i16(const Builder& build, const Node& product, const Targets& targets) {
  const DType dtype = product.result()->dtype();
  if (keeps_its_format(product)) return nullptr;
  if (product.as<Attention>()) return targets.has_gpus() ? nullptr : attend(build, product);
  if (!suits_words(product) || !pays(product)) return nullptr;
  if (targets.has_gpus())
    return dtype == DType::f32 ? with_rounded_weights(build, product, targets) : nullptr;
  // A mark is a NaN, which its row's or its column's step carries through the products.
  const auto of_patches = [&](Value* patches, Value* filter) {
    return multiply(build, Matmul{}, patches, 1, filter, targets);
  };
  if (Value* convolved = convolve_by_patches(build, product, targets, of_patches)) return convolved;
  const RowsAndMatrix operands(build, product);
  return build.cast(multiply(build, product.op(), operands.rows, operands.rank, operands.matrix, targets),
                    dtype);
}

}  // namespace kiln
