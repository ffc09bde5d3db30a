#include <algorithm>

#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

Value* as_gather(const Builder& build, const Node& node, const FetchRows& fetch) {
  const Shape& shape = node.result()->shape();
  IndexMap columns{shape, Shape(shape.size()), 0};
  columns.strides.back() = fetch.width == 1 ? 0 : 1;
  Value* indices =
      build.broadcast(build.reshape(node.operand(1), joined(node.operand(1)->shape(), {1})), shape);
  return build.add(Gather{columns, fetch.width, fetch.rows, fetch.wraps, fetch.in_range},
                   {node.operand(0), indices});
}

Value* in_memory(const Builder& build, const Node& node) {
  if (const auto* constant = node.as<Constant>(); constant && constant->is_remote)
    return build.constant(constant->value);
  if (const auto* rows = node.as<FetchRows>()) return as_gather(build, node, *rows);
  const auto* fetch = node.as<Fetch>();
  if (!fetch) return nullptr;
  Value* flat = build.reshape(node.operand(0), {node.operand(0)->type().elements()});
  return build.reshape(build.slice(flat, 0, fetch->offset, product(fetch->shape)), fetch->shape);
}

bool is_marked(const Node& transfer) {
  if (transfer.as<RemoteStore>()) return transfer.operand(0)->made_by<IoTileCopy>();
  return transfer.as<RemoteLoad>() && std::ranges::any_of(transfer.result()->users(), [](const Node* user) {
           return user->as<IoTileCopy>();
         });
}

}  // namespace

bool reset_placement(Graph& graph) {
  bool changed = rewrite(graph, in_memory);
  for (Node* node : graph.snapshot())
    if (!node->is_erased() && is_marked(*node))
      graph.replace(node, placed_on_io_tiles(node->op()), node->operands());
  changed |= drop_marks<IoTileCopy>(graph);
  return changed;
}

}  // namespace kiln
