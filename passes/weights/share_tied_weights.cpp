#include <algorithm>

#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/weights/arrangement.h"
#include "kiln/passes/weights/passes.h"

namespace kiln {
namespace {

/// The table whose rows are the columns in these panels.
std::optional<Arrangement> table_in(const Literal& panels) {
  const Pack* pack = panels.op() ? panels.op()->as<Pack>() : nullptr;
  if (!pack || pack->in_words || pack->groups != 1) return std::nullopt;
  const Arrangement weights = arrangement_of(panels.operands().front());
  const Shape matrix = part(weights.map.shape, -2);
  if (matrix.size() != 2 || product(matrix) != product(weights.map.shape)) return std::nullopt;
  return Arrangement{weights.base, weights.map.reshaped(matrix)->transposed({1, 0})};
}

}  // namespace

bool share_tied_weights(Graph& graph) {
  std::vector<std::pair<Arrangement, Literal>> packed;
  for (const Node* node : graph.nodes())
    if (const auto* constant = node->as<Constant>())
      if (const auto table = table_in(constant->value)) packed.emplace_back(*table, constant->value);

  return rewrite(graph, [&](const Builder& build, const Node& node) -> Value* {
    const auto* table = node.as<Gather>() ? node.operand(0)->made_by<Constant>() : nullptr;
    if (!table || !node.as<Gather>()->takes_rows_of(node.operand(0)->shape())) return nullptr;
    const auto found =
        std::ranges::find(packed, arrangement_of(table->value), &std::pair<Arrangement, Literal>::first);
    if (found == packed.end()) return nullptr;
    Gather columns = *node.as<Gather>();
    columns.in_panels = true;
    columns.stride *= panel_width;
    columns.map.strides.back() *= panel_width;
    return build.add_unfolded(columns, {build.constant(found->second), node.operand(1)});
  });
}

}  // namespace kiln
