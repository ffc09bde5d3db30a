#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/passes/rewrite.h"
#include "kiln/passes/weights/passes.h"

namespace kiln {
namespace {

/// A literal as a matrix of the elements of another, which is no view.
struct Matrix {
  Literal base;
  IndexMap map;

  bool operator==(const Matrix&) const = default;
};

Matrix origin_of(const Literal& literal) {
  if (const Op* op = literal.op(); op && is_view(*op)) {
    const Matrix inner = origin_of(literal.operands().front());
    if (const auto map = map_through(*op, inner.map)) return {inner.base, *map};
  }
  return {literal, IndexMap::dense(literal.type().shape)};
}

/// The table whose rows are the columns in these panels.
std::optional<Matrix> table_in(const Literal& panels) {
  const Pack* pack = panels.op() ? panels.op()->as<Pack>() : nullptr;
  if (!pack || pack->in_words || pack->groups != 1) return std::nullopt;
  const Matrix weights = origin_of(panels.operands().front());
  const Shape matrix = part(weights.map.shape, -2);
  if (matrix.size() != 2 || product(matrix) != product(weights.map.shape)) return std::nullopt;
  return Matrix{weights.base, weights.map.reshaped(matrix)->transposed({1, 0})};
}

}  // namespace

bool share_tied_weights(Graph& graph) {
  std::vector<std::pair<Matrix, Literal>> packed;
  for (const Node* node : graph.nodes())
    if (const auto* constant = node->as<Constant>())
      if (const auto table = table_in(constant->value)) packed.emplace_back(*table, constant->value);

  return rewrite(graph, [&](const Builder& build, const Node& node) -> Value* {
    const auto* table = node.as<Gather>() ? node.operand(0)->made_by<Constant>() : nullptr;
    if (!table || !node.as<Gather>()->takes_rows_of(node.operand(0)->shape())) return nullptr;
    const auto found = std::ranges::find(packed, origin_of(table->value), &std::pair<Matrix, Literal>::first);
    if (found == packed.end()) return nullptr;
    Gather columns = *node.as<Gather>();
    columns.in_panels = true;
    columns.stride *= panel_width;
    columns.map.strides.back() *= panel_width;
    return build.add_unfolded(columns, {build.constant(found->second), node.operand(1)});
  });
}

}  // namespace kiln
