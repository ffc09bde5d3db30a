// Loop-invariant code motion. What a loop would compute anew on each trip is computed once before it. What
// any body computes from constant operands is moved out too, where it folds: that is how weights reach a
// shared body packed.

#include <algorithm>
#include <unordered_set>

#include "kiln/ir/analysis/failure.h"
#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// The body may never run, so nothing leaves it that could fail.
bool is_speculatable(const Node& node) {
  const Op& op = node.op();
  const bool is_total = is_free(op) || is_pointwise(op) || is_anchor(op) || op.as<Concat>() || op.as<Pad>();
  if (!is_total || can_fail(node)) return false;
  Inference inference{types_of(node.operands())};
  op.infer(inference);
  // The checks that keep an index map within its tensor are the body's, and stay there.
  if (op.as<View>() && !(free_symbols(op).empty() && is_static(node.operand(0)->shape()))) return false;
  return inference.checks.empty() &&
         std::ranges::all_of(node.result()->shape(), [](Dim size) { return size.bounds().min >= 0; });
}

/// The nodes that have been made outside, and what they folded to. Calls with the same weights share them.
using Hoisted = std::unordered_multimap<size_t, std::pair<const Node*, Value*>>;

class Hoister {
 public:
  Hoister(Graph& graph, Node& node, Hoisted& hoisted)
      : graph_(graph), node_(node), hoisted_(hoisted), operands_(node.operands()) {}

  bool run() {
    const std::vector<Body> bodies = bodies_of(node_.op());
    for (const Body& body : bodies) hoist_from(*body);
    if (operands_.size() == node_.operands().size()) return false;
    std::vector<Body> remainders;
    remainders.reserve(bodies.size());
    for (const Body& body : bodies) remainders.push_back(std::make_shared<Graph>(remainder_of(*body)));
    graph_.replace(&node_, with_bodies(node_.op(), remainders), operands_);
    return true;
  }

 private:
  void hoist_from(const Graph& body) {
    const bool repeats = is_loop(node_.op());
    std::unordered_set<const Value*> invariant;
    for (size_t i = repeats ? node_.results().size() : 0; i < body.inputs().size(); ++i)
      if (repeats || known_literal(node_.operand(i))) invariant.insert(body.inputs()[i]);
    const auto is_invariant = [&](const Value* value) { return invariant.contains(value); };
    const Shape outer_symbols = repeats ? free_symbols(node_.op()) : Shape{};
    const auto is_outer = [&](Dim symbol) { return std::ranges::count(outer_symbols, symbol) > 0; };

    std::vector<const Node*> costly;
    for (const Node* node : body.nodes()) {
      if (!std::ranges::all_of(node->operands(), is_invariant) || !is_speculatable(*node) ||
          !std::ranges::all_of(free_symbols(node->op()), is_outer))
        continue;
      invariant.insert(node->result());
      if (!is_free(node->op())) costly.push_back(node);
    }
    for (const Node* node : costly)
      if (operand_for_.try_emplace(node->result(), operands_.size()).second)
        operands_.push_back(outside(node->result()));
  }

  Value* outside(const Value* value) {
    const Node* node = value->producer();
    if (!node) return node_.operand(value->index());
    if (const auto known = copies_.find(value); known != copies_.end()) return known->second;
    Values operands;
    for (const Value* operand : node->operands()) operands.push_back(outside(operand));
    const size_t hash = node->op().hash();
    for (auto [next, end] = hoisted_.equal_range(hash); next != end; ++next)
      if (const auto [earlier, result] = next->second;
          earlier->operands() == operands && earlier->op() == node->op())
        return copies_[value] = result;
    const Node* copy = graph_.add(node->op(), std::move(operands), node->source(), &node_);
    const std::optional<Op> folded = fold(graph_, *copy);
    Value* result = (folded ? graph_.add(*folded, {}, node->source(), &node_) : copy)->result();
    hoisted_.emplace(hash, std::pair(copy, result));
    return copies_[value] = result;
  }

  Graph remainder_of(const Graph& body) const {
    Graph remainder;
    std::unordered_map<const Value*, Value*> copies;
    for (const Value* input : body.inputs()) copies[input] = remainder.add_input(input->type());
    for (const Value* added : part(operands_, std::ssize(body.inputs()))) remainder.add_input(added->type());
    const auto copies_of = [&](Values values) {
      for (Value*& value : values)
        value = operand_for_.contains(value) ? remainder.inputs()[operand_for_.at(value)] : copies.at(value);
      return values;
    };
    for (const Check& check : body.checks()) remainder.add_check(check);
    for (const Node* node : body.nodes())
      for (Value* result : remainder.add(node->op(), copies_of(node->operands()), node->source())->results())
        copies[node->result(result->index())] = result;
    remainder.set_outputs(copies_of(body.outputs()));
    remove_dead_code(remainder);
    return remainder;
  }

  Graph& graph_;
  Node& node_;
  Hoisted& hoisted_;
  Values operands_;
  std::unordered_map<const Value*, size_t> operand_for_;  // values of the bodies, to their new operands
  std::unordered_map<const Value*, Value*> copies_;
};

}  // namespace

bool hoist_invariants(Graph& graph) {
  bool changed = false;
  Hoisted hoisted;
  for (Node* node : graph.snapshot())
    if (!node->is_erased() && is_control_flow(node->op())) changed |= Hoister(graph, *node, hoisted).run();
  // An operand that only hoisted nodes used would be stored for nothing.
  return trim_operands(graph) || changed;
}

}  // namespace kiln
