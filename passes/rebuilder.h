#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// Makes a new graph with another's inputs and checks, from whichever of its nodes in whatever order.
class Rebuilder {
 public:
  explicit Rebuilder(const Graph& original, bool keeps_checks = true) : original_(original) {
    for (const Value* input : original.inputs()) copies_[input] = graph_.add_input(input->type());
    if (keeps_checks)
      for (const Check& check : original.checks()) graph_.add_check(check);
  }

  Graph& graph() { return graph_; }
  /// What stands for a value of the original from here on; null at first.
  Value*& operator[](const Value* value) { return copies_[value]; }
  Values operator[](Values values) {
    for (Value*& value : values) value = copies_.at(value);
    return values;
  }

  Node* copy(const Node& node) { return copy(node, node.op()); }
  Node* copy(const Node& node, Op op) { return copy(node, std::move(op), (*this)[node.operands()]); }
  Node* copy(const Node& node, Op op, Values operands) {
    Node* added = graph_.add(std::move(op), std::move(operands), node.source());
    for (const Value* result : node.results()) copies_[result] = added->result(result->index());
    return added;
  }

  Graph finish() { return finish((*this)[original_.outputs()]); }
  Graph finish(Values outputs) {
    graph_.set_outputs(std::move(outputs));
    return std::move(graph_);
  }

 private:
  const Graph& original_;
  Graph graph_;
  std::unordered_map<const Value*, Value*> copies_;
};

}  // namespace kiln
