#include <algorithm>
#include <unordered_set>

#include "kiln/ir/primitives/generators.h"
#include "kiln/passes/passes.h"

namespace kiln {

bool merge_duplicates(Graph& graph) {
  const EffectOrder order = order_effects(graph);
  const auto hash = [](const Node* node) {
    size_t combined = node->op().hash();
    for (const Value* operand : node->operands())
      combined = combine_hashes(combined, std::hash<const Value*>{}(operand));
    return combined;
  };
  // Two reads are the same when they follow the same writes.
  const auto same = [&](const Node* a, const Node* b) {
    return !a->is_erased() && !b->is_erased() && a->operands() == b->operands() && a->op() == b->op() &&
           (a->op().effects().empty() || order.predecessors.at(a) == order.predecessors.at(b));
  };
  std::unordered_set<const Node*, decltype(hash), decltype(same)> seen(graph.nodes().size(), hash, same);

  bool changed = false;
  for (const Node* node : graph.snapshot()) {
    const auto is_read = [](const Effect& effect) { return effect.kind == Effect::Kind::read; };
    // What is made in an empty tensor takes its place, so each use should have its own.
    if (node->is_erased() || node->as<Empty>() || !std::ranges::all_of(node->op().effects(), is_read))
      continue;
    const Node* first = *seen.insert(node).first;
    for (size_t i = 0; first != node && i < node->results().size(); ++i)
      graph.replace(node->result(i), first->result(i));
    changed = changed || first != node;
  }
  return changed;
}

}  // namespace kiln
