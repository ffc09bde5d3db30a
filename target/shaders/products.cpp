#include "kiln/ir/primitives/products.h"

#include <algorithm>

#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/target/cpu.h"
#include "kiln/target/shaders/shaders.h"

namespace kiln {
namespace {

/// Up to here, reading the weights takes longer than multiplying them.
constexpr int64_t few_rows = 4;
constexpr int small_side = 64, large_side = 128, narrowest_side = 16;
/// A shorter part would spend more on its sums' trip through memory than on making them.
constexpr int64_t shortest_part = 256, shortest_part_of_few_rows = 2048;

const Value* panels_of(const KernelBody& body) { return unpacked_leaf(body.anchor->operand(1)); }
bool has_blocks(const KernelBody& body) {
  return panels_of(body) && is_block(panels_of(body)->operand(0)->dtype());
}

ProductShape with_types(ProductShape shape, const KernelBody& body) {
  const auto* unpack = body.anchor->operand(1)->made_by<Unpack>();
  shape.is_of_bytes = unpack && unpack->in_words && panels_of(body)->operand(0)->dtype() == DType::i8;
  if (shape.is_of_bytes) shape.depth = floor_div(shape.depth, elements_in_word(DType::i8));
  shape.sums = compute_type(body.anchor->result()->dtype());
  if (size_of(shape.sums) < size_of(DType::i32)) shape.sums = DType::i32;
  return shape;
}

ShaderSchedule vector_product(const ProductShape& shape, const KernelBody& body) {
  const Value* weights = body.anchor->operand(1);
  const bool is_transposed = !panels_of(body) && !lies_along(body, weights, weights->rank() - 1);
  VectorProductShader shader{
      .shape = shape,
      .rows = static_cast<int>(std::clamp<int64_t>(shape.rows.bounds().max, 1, few_rows)),
      .columns_each = has_blocks(body) || is_transposed ? 1 : quad,
      .step = has_blocks(body) ? RowChunk::numbers : quad};
  // Neighbours read neighbours in memory: those of a panel's row, or of a transposed column.
  const int side_by_side = is_transposed ? quad
                                         : lanes_for(ceil_div(shape.columns, shader.columns_each),
                                                     panel_width / shader.columns_each);
  const int size = lanes_for(ceil_div(shape.depth, shader.step), usual_invocations / side_by_side);
  shader.team = {size, is_transposed ? 1 : usual_invocations / size};
  const int columns = usual_invocations / size * shader.columns_each;
  return {shader, usual_invocations, {shape.count() * ceil_div(shape.columns, columns)}};
}

std::optional<MatrixShape> matrix_for(const ProductShape& shape, const KernelBody& body, const Gpu& gpu) {
  if (shape.is_of_bytes) return gpu.matrix_of(DType::i8);
  return body.anchor->result()->dtype() == DType::f16 ? gpu.matrix_of(DType::f16) : std::nullopt;
}

ShaderSchedule tiled_product(const ProductShape& shape, int side, const KernelBody& body, const Gpu& gpu) {
  TiledProductShader tile{.shape = shape,
                          .rows = std::max(lanes_for(shape.rows, side), narrowest_side),
                          .columns = std::max(lanes_for(shape.columns, side), narrowest_side),
                          .depth = has_blocks(body) && side == small_side ? RowChunk::numbers : 16,
                          .rows_each = 2 * quad,
                          .columns_each = side == large_side ? 2 * quad : quad};
  if (size_of(shape.sums) == size_of(DType::f64)) tile.depth /= 2;
  const auto invocations = [&] { return tile.rows / tile.rows_each * tile.columns / tile.columns_each; };
  if (invocations() < fewest_invocations) tile.rows_each = quad;
  while (invocations() < fewest_invocations) (tile.rows < side ? tile.columns : tile.rows) *= 2;
  const Dim tiles = shape.count() * ceil_div(shape.rows, tile.rows) * ceil_div(shape.columns, tile.columns);
  const auto matrix = matrix_for(shape, body, gpu);
  if (!matrix || std::min(tile.rows, tile.columns) < small_side) return {tile, invocations(), {tiles}};
  // Either way, a row of a tile is one cache line.
  const int depth = shape.is_of_bytes ? 16 : 32;
  return {MatrixProductShader{shape, tile.rows, tile.columns, depth, *matrix}, usual_invocations, {tiles}};
}

Dim parts_for(const ShaderSchedule& shader, Dim depth, int64_t shortest) {
  return max(min(floor_div(wanted_workgroups, shader.workgroups.front()), floor_div(depth, shortest)), 1);
}

/// Of the vector product and the two tiles, it keeps those that some size of the free dimensions picks.
GpuSchedule product_shaders(ProductShape shape, const KernelBody& body, const Gpu& gpu) {
  shape = with_types(shape, body);
  const ShaderSchedule few = vector_product(shape, body), small = tiled_product(shape, small_side, body, gpu);
  const bool may_be_large = size_of(shape.sums) == size_of(DType::f32) &&
                            shape.rows.bounds().max > small_side && shape.columns.bounds().max > small_side;
  const ShaderSchedule large = may_be_large ? tiled_product(shape, large_side, body, gpu) : small;
  const Dim is_tiled = reaches(shape.rows, few_rows + 1);
  const Dim is_large =
      may_be_large
          ? is_tiled * reaches(min(large.workgroups.front(), min(shape.rows, shape.columns) + small_side - 1),
                               wanted_workgroups)
          : 0;
  const Dim parts_of_few = parts_for(few, shape.depth, shortest_part_of_few_rows),
            parts_of_small = parts_for(small, shape.depth, shortest_part);

  GpuSchedule schedule{.parts = max((1 - is_tiled) * parts_of_few, is_tiled * parts_of_small)};
  for (auto [shader, factor] :
       {std::pair(few, (1 - is_tiled) * parts_of_few),
        std::pair(small, (is_tiled - is_large) * parts_of_small), std::pair(large, is_large)}) {
    shader.workgroups.front() *= factor;
    if (factor != 0) schedule.shaders.push_back(shader);
  }
  if (schedule.parts.bounds().max <= 1) return {schedule.shaders};
  const Dim is_split = reaches(schedule.parts, 2), sums = shape.count() * shape.rows * shape.columns;
  schedule.shaders.push_back(spread(ProductSumShader{shape}, is_split * sums));
  schedule.scratch_bytes = is_split *
                           min(sums * schedule.parts, wanted_workgroups * small_side * small_side) *
                           size_of(shape.sums);
  return schedule;
}

}  // namespace

template <>
GpuSchedule shaders_for(const Matmul& /*anchor*/, const KernelBody& body, const Gpu& gpu) {
  const Shape& result = body.anchor->result()->shape();
  return product_shaders({.batches = product(part(result, 0, -2)),
                          .rows = result.end()[-2],
                          .depth = body.anchor->operand(0)->shape().back(),
                          .columns = result.back()},
                         body, gpu);
}

template <>
GpuSchedule shaders_for(const Conv& anchor, const KernelBody& body, const Gpu& gpu) {
  const Shape &result = body.anchor->result()->shape(), &filter = body.anchor->operand(1)->shape();
  if (anchor.is_depthwise(filter)) return window_shaders(body);
  return product_shaders({.groups = anchor.groups,
                          .rows = product(part(result, 0, -1)),
                          .depth = product(part(filter, 0, -1)),
                          .columns = floor_div(result.back(), anchor.groups)},
                         body, gpu);
}

}  // namespace kiln
