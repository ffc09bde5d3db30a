#include "kiln/passes/rewrite.h"

namespace kiln {

bool rewrite(Graph& graph, const Rule& rule) {
  bool changed = false;
  for (const Node* node : graph.snapshot()) {
    if (node->is_erased() || node->results().size() != 1 || node->result()->use_count() == 0) continue;
    Value* replacement = rule(Builder(graph, *node), *node);
    if (!replacement || replacement == node->result()) continue;
    // Sizes that are equal only by a run-time check may be spelled differently.
    graph.replace(node->result(), Builder(graph, *node).reshape(replacement, node->result()->shape()));
    changed = true;
  }
  return changed;
}

bool is_free(const Op& op) {
  return is_view(op) || op.as<Constant>() || op.as<Iota>() || unpacks(op) || op.kind() == OpKind::table;
}

}  // namespace kiln
