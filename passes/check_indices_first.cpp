// A training step updates each weight as soon as its gradient is ready, long before the last gather or
// scatter of the backward pass. Checking their indices in nodes of their own lets the scheduler put all that
// can fail before the first update, so that no weight has to be kept for undoing it.

#include <algorithm>

#include "kiln/ir/analysis/failure.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/scatter.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// The value beneath the views that only move or repeat its elements.
Value* distinct_indices(Value* indices) {
  while (indices->made_by<Broadcast>() || indices->made_by<Reshape>() || indices->made_by<Transpose>())
    indices = indices->operand(0);
  return indices;
}

bool are_known_to_pass(const Value* indices, const CheckIndices& check) {
  const std::optional<Literal> literal = indices->made_by<Constant>() ? known_literal(indices) : std::nullopt;
  return literal && std::ranges::all_of(literal->array().values<int64_t>(), [&](int64_t index) {
           return position_of(index, check.limit.bounds().min, check.wraps).has_value();
         });
}

template <class Access>
bool check_first(Graph& graph, Node& node) {
  const auto* access = node.as<Access>();
  if (!access || access->in_range) return false;
  const CheckIndices check{access->limit, access->wraps};
  Value* indices = distinct_indices(node.operand(1));
  const auto is_this_check = [&](const Node* user) { return user->op() == check; };
  if (!are_known_to_pass(indices, check) && std::ranges::none_of(indices->users(), is_this_check))
    graph.add(check, {indices}, node.source(), &node);
  Access trusting = *access;
  trusting.in_range = true;
  graph.replace(&node, trusting, node.operands());
  return true;
}

}  // namespace

bool check_indices_first(Graph& graph) {
  if (std::ranges::none_of(graph.nodes(), [](const Node* node) { return writes_large_state(*node); }))
    return false;
  bool changed = false;
  for (Node* node : graph.snapshot())
    changed |= check_first<Gather>(graph, *node) || check_first<Scatter>(graph, *node);
  return changed;
}

}  // namespace kiln
