#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/weights/passes.h"
#include "kiln/passes/weights/unfolding.h"

namespace kiln {
namespace {

Value* multiply_narrow(const Builder& build, const Node& product) {
  const bool is_widened = product.operand(1)->made_by<Cast>() != nullptr;
  const Value* weights = is_widened ? product.operand(1)->operand(0) : product.operand(1);
  const auto* unpack = weights->made_by<Unpack>();
  const auto* panels = unpack ? before_broadcast(weights->operand(0))->made_by<Constant>() : nullptr;
  const Op* pack = panels ? panels->value.op() : nullptr;
  if (!pack || !pack->as<Pack>() || unpack->in_words) return nullptr;
  const auto in_panels = [&](Value* codes) -> Value* {
    Value* packed = build.add(*pack, {codes});
    return build.add(*unpack, {build.broadcast(packed, weights->operand(0)->shape())});
  };
  const auto for_each_batch = [&](Value* parameter) -> Value* {
    if (parameter->shape() == weights->shape()) return parameter;
    // Fusion would store a gather that is repeated, which takes more than the weights.
    return parameter->made_by<View>() ? build.add_unfolded(Broadcast{weights->shape()}, {parameter})
                                      : nullptr;
  };
  Value* narrow = unfold(build, panels->value.operands().front(), {in_panels, for_each_batch});
  if (!narrow) return nullptr;
  return build.add_unfolded(product.op(),
                            {product.operand(0), build.cast(narrow, product.operand(1)->dtype())});
}

Value* look_up_narrow(const Builder& build, const Node& lookup) {
  const Gather& rows = *lookup.as<Gather>();
  const auto* table = lookup.operand(0)->made_by<Constant>();
  if (!table || !rows.takes_rows_of(table->value.type().shape)) return nullptr;
  const auto of_codes = [&](Value* codes) { return build.add_unfolded(rows, {codes, lookup.operand(1)}); };
  const auto of_parameter = [&](Value* parameter) -> Value* {
    if (!parameter->made_by<View>()) return nullptr;
    const IndexMap& map = parameter->made_by<View>()->map;
    Gather gather = rows;
    gather.stride = map.strides[0];
    gather.map.strides.back() = map.strides[1];
    gather.map.offset = map.offset;
    return gather.stride == 0 ? build.add_unfolded(View{gather.map}, {parameter->operand(0)})
                              : build.add_unfolded(gather, {parameter->operand(0), lookup.operand(1)});
  };
  return unfold(build, table->value, {of_codes, of_parameter});
}

}  // namespace

bool keep_weights_narrow(Graph& graph) {
  const bool changed = rewrite(graph, [](const Builder& build, const Node& node) -> Value* {
    if (node.as<Gather>()) return look_up_narrow(build, node);
    return node.as<Matmul>() || node.as<Conv>() ? multiply_narrow(build, node) : nullptr;
  });
  remove_dead_code(graph);
  return changed;
}

}  // namespace kiln
