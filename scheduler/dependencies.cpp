#include "kiln/scheduler/dependencies.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "kiln/ir/analysis/failure.h"
#include "kiln/ir/primitives/fused.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/scheduler/aliases.h"

namespace kiln {
namespace {

bool makes_next_value(const Node& node, const std::string& variable) {
  for (Values pending = node.results(); !pending.empty();) {
    const Value* value = pending.back();
    pending.pop_back();
    for (const Node* user : value->users()) {
      if (const auto* write = user->as<WriteVariable>(); write && write->variable == variable) return true;
      if (is_alias(user->op())) pending.push_back(user->result());
    }
  }
  return false;
}

/// The nodes that can fail and all that must run before them. `last` gets those that none of these follows.
std::unordered_set<const Node*> all_that_may_fail(const Graph& graph, EffectOrder& order,
                                                  std::vector<const Node*>& last) {
  std::unordered_set<const Node*> found;
  for (const Node* node : graph.nodes() | std::views::reverse) {
    if (!found.contains(node)) {
      if (!can_fail(*node)) continue;
      found.insert(last.emplace_back(node));
    }
    for (const Value* operand : node->operands()) found.insert(operand->producer());
    found.insert(order.predecessors[node].begin(), order.predecessors[node].end());
  }
  return found;
}

/// A large write, and the kernel that may make it in place, wait for all that can fail. Then nothing needs to
/// be kept for undoing them.
void put_failures_before_writes(const Graph& graph, EffectOrder& order) {
  std::vector<const Node*> writes, last;
  std::ranges::copy_if(graph.nodes(), std::back_inserter(writes),
                       [](const Node* node) { return writes_large_state(*node); });
  if (writes.empty()) return;
  const std::unordered_set<const Node*> early = all_that_may_fail(graph, order, last);
  for (const Node* write : writes) {
    const Node* maker = is_control_flow(write->op()) ? nullptr : viewed_value(write->operand(0))->producer();
    const Node* first = maker && (maker->as<Fused>() || is_control_flow(maker->op())) ? maker : write;
    if (!early.contains(first)) order.predecessors[first] = joined(order.predecessors[first], last);
  }
}

}  // namespace

EffectOrder scheduling_dependencies(const Graph& graph) {
  EffectOrder order = order_effects(graph);
  std::unordered_map<const Value*, std::vector<const Node*>> readers;
  for (const Node* node : graph.nodes())
    for (const Value* operand : is_alias(node->op()) ? Values() : node->operands()) {
      const auto* read = viewed_value(operand)->made_by<ReadVariable>();
      if (!read) continue;
      std::vector<const Node*>& earlier = readers[viewed_value(operand)];
      if (!earlier.empty() && earlier.back() == node) continue;
      if (makes_next_value(*node, read->variable))
        order.predecessors[node] = joined(order.predecessors[node], earlier);
      earlier.push_back(node);
    }
  put_failures_before_writes(graph, order);
  return order;
}

}  // namespace kiln
