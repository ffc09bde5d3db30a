#include <ranges>
#include <unordered_set>

#include "kiln/scheduler/dependencies.h"
#include "kiln/scheduler/order.h"

namespace kiln {

Order with_ancestors(const Order& roots, const EffectOrder& effects) {
  struct Visit {
    const Node* node;
    bool has_operands;
  };
  // A stack of our own, since a graph can be deeper than the thread's.
  std::vector<Visit> stack;
  for (const Node* root : roots | std::views::reverse) stack.push_back({root, false});

  Order order;
  std::unordered_set<const Node*> seen;
  while (!stack.empty()) {
    const auto [node, has_operands] = stack.back();
    stack.pop_back();
    if (has_operands) order.push_back(node);
    if (has_operands || !node || !seen.insert(node).second) continue;
    stack.push_back({node, true});
    if (const auto found = effects.predecessors.find(node); found != effects.predecessors.end())
      for (const Node* earlier : found->second) stack.push_back({earlier, false});
    for (const Value* operand : node->operands() | std::views::reverse)
      stack.push_back({operand->producer(), false});
  }
  return order;
}

Order post_order(const Graph& graph) {
  const EffectOrder effects = scheduling_dependencies(graph);
  Order roots(effects.observable.begin(), effects.observable.end());
  for (const Value* output : graph.outputs()) roots.push_back(output->producer());
  return with_ancestors(roots, effects);
}

}  // namespace kiln
