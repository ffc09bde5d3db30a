// One node of the model becomes several primitives, and an infinity may pass between those harmlessly.
// So a value is checked only where it leaves the nodes that share its source.

#include <algorithm>
#include <unordered_set>

#include "kiln/ir/primitives/custom.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/passes/passes.h"

namespace kiln {
namespace {

bool only_moves(const Op& op) { return is_view(op) || op.as<Concat>() || op.as<Pad>() || op.as<Gather>(); }

/// These may leave parts of their results undefined, so what goes into them is checked instead.
bool assembles(const Op& op) { return op.as<Update>() || is_control_flow(op); }

}  // namespace

bool check_numerics(Graph& graph) {
  const Custom check{.function = std::string(check_numerics_function),
                     .declared = {{Effect::Kind::write, {Resource::Kind::console}}}};
  std::unordered_set<const Value*> computed;
  bool changed = false;
  const std::vector<Node*> nodes = graph.snapshot();
  for (size_t position = 0; position < nodes.size(); ++position) {
    const Node& node = *nodes[position];
    const auto is_computed_here = [&](const Value* value) {
      return computed.contains(value) && value->producer()->source() == node.source();
    };
    const bool computes = only_moves(node.op()) ? std::ranges::any_of(node.operands(), is_computed_here)
                                                : !node.operands().empty() || node.as<Custom>();
    if (!computes || assembles(node.op())) continue;
    const auto is_elsewhere = [&](const Node* user) {
      return user->source() != node.source() || assembles(user->op()) || user->results().empty();
    };
    for (Value* result : node.results()) {
      computed.insert(result);
      if (!is_float(result->dtype()) ||
          !(result->is_output() || std::ranges::any_of(result->users(), is_elsewhere)))
        continue;
      graph.add(check, {result}, node.source(), position + 1 < nodes.size() ? nodes[position + 1] : nullptr);
      changed = true;
    }
  }
  return changed;
}

}  // namespace kiln
