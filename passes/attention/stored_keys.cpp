#include "kiln/passes/attention/stored_keys.h"

#include "kiln/ir/primitives/dequantize.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/passes/attention/passes.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/views.h"
#include "kiln/support/block_formats.h"

namespace kiln {
namespace {

/// The same places, counted in numbers rather than in blocks of `size`.
std::optional<IndexMap> in_numbers(IndexMap map, int64_t size) {
  if (map.shape.empty() || (map.strides.back() != 1 && map.shape.back() != 1)) return std::nullopt;
  for (Dim& stride : map.strides) stride *= size;
  map.offset *= size;
  map.shape.back() *= size;
  map.strides.back() = 1;
  return map;
}

std::optional<IndexMap> in_blocks(IndexMap map, int64_t size) {
  if (map.strides.back() != 1) return std::nullopt;
  map.strides.back() = map.shape.back() == size ? 0 : size;
  const auto divide = [&](Dim& count) {
    const bool is_whole = is_multiple(count, size);
    count = floor_div(count, size);
    return is_whole;
  };
  const bool fits =
      std::ranges::all_of(map.strides, divide) && divide(map.offset) && divide(map.shape.back());
  return fits ? std::optional(map) : std::nullopt;
}

Value* widen_last(const Builder& build, const Node& node) {
  if (!node.as<Attention>()) return nullptr;
  Values operands = node.operands();
  for (const size_t i : {1, 2})
    if (const auto keys = StoredKeys::of(operands[i]);
        keys && keys->is_widened && !is_widened_cache(operands[i]))
      operands[i] = keys->read(build);
  return operands == node.operands() ? nullptr : build.add_unfolded(node.op(), operands);
}

}  // namespace

bool is_widened_cache(const Value* value) {
  return value->made_by<Dequantize>() ||
         (value->made_by<Cast>() && value->dtype() == DType::f32 && is_half(value->operand(0)->dtype()));
}

std::optional<StoredKeys> StoredKeys::of(Value* keys) {
  Value* numbers = before_views(keys);
  if (!is_widened_cache(numbers)) {
    const auto map = map_of_views(keys);
    return map ? std::optional(StoredKeys{numbers, *map}) : std::nullopt;
  }
  Value* base = before_views(numbers->operand(0));
  const int64_t size = is_block(base->dtype()) ? block_format(base->dtype()).numbers : 0;
  auto map = map_of_views(numbers->operand(0));
  if (map && size > 0) map = in_numbers(*map, size);
  if (map) map = map_of_views(keys, map);
  if (map && size > 0) map = in_blocks(*map, size);
  return map ? std::optional(StoredKeys{base, *map, true}) : std::nullopt;
}

Value* StoredKeys::read(const Builder& build) const {
  Value* stored = build.add_unfolded(View{map}, {base});
  if (!is_widened) return stored;
  return build.add_unfolded(is_block(base->dtype()) ? Op(Dequantize{}) : Op(Cast{DType::f32}), {stored});
}

bool keep_keys_narrow(Graph& graph) { return rewrite(graph, widen_last); }

}  // namespace kiln
