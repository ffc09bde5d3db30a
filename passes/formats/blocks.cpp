#include <algorithm>

#include "kiln/ir/primitives/dequantize.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/formats/formats.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/weights/arrangement.h"

namespace kiln {
namespace {

/// Smaller tables tend to hold positions or angles, which save little and must be exact.
constexpr int64_t fewest_table_rows = 1024, narrowest_table = 256;

/// For rows that are not whole blocks of 256: a format with blocks of 32 that is at least as exact.
DType with_short_blocks(DType format) {
  switch (format) {
    case DType::q2_K:
    case DType::q3_K:
    case DType::iq4_xs: return DType::iq4_nl;
    case DType::q4_K: return DType::q5_0;
    case DType::q5_K: return DType::q5_1;
    case DType::q6_K: return DType::q8_0;
    default: return format;
  }
}

std::optional<DType> format_for(Dim row, DType wanted) {
  for (const DType format : {wanted, with_short_blocks(wanted)})
    if (row != 0 && fits_blocks({row}, format)) return format;
  return std::nullopt;
}

/// How much an error in each channel's weights counts. Nothing if they all count alike.
std::optional<Array> importance_of(const Channels* channels) {
  if (!channels) return std::nullopt;
  std::vector<double> squares(channels->centres.size());
  for (size_t i = 0; i < squares.size(); ++i) squares[i] = channels->scale(i) * channels->scale(i);
  return Array::of(DType::f64, {std::ssize(squares)}, squares);
}

Value* through_blocks(const Builder& build, const Node& node, const Value* rows, DType format,
                      const Channels* channels) {
  // A tied embedding comes here once as it is and once transposed twice, and must give equal blocks.
  const auto [base, map] = arrangement_of(*known_literal(rows));
  const Literal numbers = map == IndexMap::dense(base.type().shape) ? base : *known_literal(rows);
  return build.add(Dequantize{},
                   {build.constant(quantize(numbers, format, node.source(), importance_of(channels)))});
}

/// `input` times the constant matrix that ends `weights`, along the last axis.
Value* quantize_product(const Builder& build, const Node& node, Value* input, DType wanted,
                        const Channels* channels) {
  const Shape matrix = part(node.operand(1)->shape(), -2);
  const auto format = format_for(matrix[0], wanted);
  if (!format || !weights_of(node)) return nullptr;
  Value* weights = build.reshape(before_broadcast(node.operand(1)), matrix);
  Value* rounded = through_blocks(build, node, build.swap_last_axes(weights), *format, channels);
  Value* rows =
      build.reshape(build.cast(input, DType::f32), {product(part(input->shape(), 0, -1)), matrix[0]});
  const RowChunk chunk{8, *format};
  rows = build.add(UnpackRows{chunk}, {build.add(PackRows{chunk}, {rows})});
  return build.cast(build.add(Matmul{}, {rows, build.swap_last_axes(rounded)}), input->dtype());
}

/// A convolution with a window of one pixel is a matmul of the pixels that it visits.
Value* quantize_convolution(const Builder& build, const Node& node, DType wanted, const Channels* channels) {
  const Conv& conv = *node.as<Conv>();
  if (!has_plain_rows(node)) return nullptr;
  Value* input = node.operand(0);
  const Slice visited{Shape(input->rank()), joined(joined<int64_t>({1}, conv.window.strides), {1}),
                      joined(part(node.result()->shape(), 0, -1), {input->shape().back()})};
  return quantize_product(
      build, node, product(conv.window.strides) == 1 ? input : build.add(visited, {input}), wanted, channels);
}

Value* quantize_table(const Builder& build, const Node& node, DType wanted) {
  const Value* table = node.operand(0);
  if (!table->made_by<Constant>() || table->rank() != 2) return nullptr;
  const Dim rows = table->shape()[0], width = table->shape()[1];
  const auto format = format_for(width, wanted);
  if (!format || node.as<Gather>()->stride != width || rows.constant() < fewest_table_rows ||
      width.constant() < narrowest_table)
    return nullptr;
  return build.cast(
      build.add(node.op(), {through_blocks(build, node, table, *format, nullptr), node.operand(1)}),
      table->dtype());
}

}  // namespace

Value* in_blocks(const Builder& build, const Node& node, DType format, const Channels* channels) {
  if (const DType dtype = node.result()->dtype(); dtype != DType::f32 && !is_half(dtype)) return nullptr;
  if (node.as<Matmul>()) return quantize_product(build, node, node.operand(0), format, channels);
  if (node.as<Conv>()) return quantize_convolution(build, node, format, channels);
  return node.as<Gather>() ? quantize_table(build, node, format) : nullptr;
}

}  // namespace kiln
