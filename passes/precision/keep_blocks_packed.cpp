// Products with dequantized weights, and lookups in dequantized tables, work on the blocks themselves.

#include "kiln/ir/primitives/dequantize.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/passes/precision/passes.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/views.h"

namespace kiln {
namespace {

/// The matrix of blocks whose numbers lie along `axis` of `matrix`, transposed if that is asked for.
Value* blocks_along(const Builder& build, Value* matrix, int64_t axis, bool transposes) {
  const Value* numbers = before_views(matrix);
  auto map = numbers->made_by<Dequantize>() && matrix->rank() == 2 ? map_of_views(matrix) : std::nullopt;
  if (!map || map->strides[axis] != 1) return nullptr;
  Value* blocks = numbers->operand(0);
  const int64_t size = block_format(blocks->dtype()).numbers;
  for (Dim* count : {&map->shape[axis], &map->strides[1 - axis], &map->offset}) {
    if (floor_div(*count, size) * size != *count) return nullptr;
    *count = floor_div(*count, size);
  }
  if (map->shape[axis] == 1) map->strides[axis] = 0;
  if (transposes) map = map->transposed({1, 0});
  return *map == IndexMap::dense(blocks->shape()) ? blocks : build.add(View{*map}, {blocks});
}

Value* multiply(const Builder& build, Value* rows, Value* blocks) {
  return build.add(Matmul{},
                   {rows, build.add(Unpack{.columns = blocks->shape()[1]}, {build.add(Pack{}, {blocks})})});
}

/// Whole rows are gathered before they are decoded, which leaves the table a plain operand of `gather`.
Value* gather_blocks(const Builder& build, const Node& node) {
  Gather gather = *node.as<Gather>();
  const Value* table = node.operand(0);
  if (!table->made_by<Dequantize>() || !gather.takes_rows_of(table->shape())) return nullptr;
  Value* blocks = table->operand(0);
  Value* indices = before_broadcast(node.operand(1));
  if (indices->shape().back() != 1) return nullptr;
  gather.stride = gather.map.shape.back() = blocks->shape()[1];
  if (gather.stride == 1) gather.map.strides.back() = 0;
  return build.add(Dequantize{}, {build.add(gather, {blocks, build.broadcast(indices, gather.map.shape)})});
}

Value* use_blocks(const Builder& build, const Node& node) {
  if (node.as<Gather>()) return gather_blocks(build, node);
  if (!node.as<Matmul>()) return nullptr;
  Value *first = node.operand(0), *second = node.operand(1);
  if (Value* blocks = blocks_along(build, second, 0, false)) return multiply(build, first, blocks);
  if (Value* blocks = blocks_along(build, first, 1, true))
    return build.swap_last_axes(multiply(build, build.swap_last_axes(second), blocks));

  // Where the sum runs across blocks, a contraction decodes a second operand that is a plain `dequantize`.
  if (second->made_by<Dequantize>()) return nullptr;
  if (Value* blocks = blocks_along(build, second, 1, false))
    return build.add(Matmul{}, {first, build.add(Dequantize{}, {blocks})});
  if (Value* blocks = blocks_along(build, first, 0, true))
    return build.swap_last_axes(
        build.add(Matmul{}, {build.swap_last_axes(second), build.add(Dequantize{}, {blocks})}));
  return nullptr;
}

}  // namespace

bool keep_blocks_packed(Graph& graph) { return rewrite(graph, use_blocks); }

}  // namespace kiln
