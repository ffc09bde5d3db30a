#include "kiln/compiler/verify/probe.h"

#include <algorithm>
#include <chrono>

#include "kiln/ir/interpret/interpreter.h"
#include "kiln/ir/primitives/movement.h"

namespace kiln {

Probe::Probe(const Module& module, size_t entry, const std::vector<Array>& inputs, CompileOptions options,
             const std::string& level, const Tolerances& tolerances)
    : module_(module),
      entry_(entry),
      inputs_(inputs),
      options_(std::move(options)),
      level_(level),
      tolerances_(tolerances) {
  // Part of a graph may be too small for its stages.
  options_.distribution = {.stages = 1, .replicas = options_.distribution.replicas};
  for (const Value* input : graph().inputs()) trace_[input] = inputs[input->index()];
  interpret_replicas(module, options_.distribution.replicas, inputs, entry,
                     [&](const Node& node, const std::vector<Array>& arrays) {
                       positions_.emplace(&node, positions_.size());
                       for (const Value* result : node.results()) trace_[result] = arrays[result->index()];
                     });
}

const Values& Probe::bypass_ill_conditioned() {
  // The trace is that of one replica.
  if (options_.distribution.replicas == 1)
    bypassed_ = find_ill_conditioned(module_, entry_, inputs_, trace_, tolerances_);
  return bypassed_;
}

std::vector<double> Probe::errors_of(const Values& values) const {
  Module part = only_entry(module_, entry_);
  Entry& copy = part.entries.front();
  const std::vector<Node*> nodes = copy.graph.snapshot();
  const auto copy_of = [&](const Value* value) {
    return value->producer() ? nodes[positions_.at(value->producer())]->result(value->index())
                             : copy.graph.inputs()[value->index()];
  };
  Values outputs;
  copy.output_names.clear();
  for (const Value* value : values) {
    outputs.push_back(copy_of(value));
    copy.output_names.push_back(fmt::format("probed value {}", outputs.size()));
  }
  copy.graph.set_outputs(outputs);

  std::vector<Array> inputs = inputs_;
  for (const Value* value : bypassed_) {
    Value* computed = copy_of(value);
    const size_t next = positions_.at(value->producer()) + 1;
    // An input cannot have a size that only the run finds out.
    Value* given = copy.graph.add_input(inputs.emplace_back(trace_.at(value)).type());
    copy.input_names.push_back(fmt::format("bypassed value {}", inputs.size()));
    const Node* shaped = copy.graph.add(Reshape{computed->shape()}, {given}, value->producer()->source(),
                                        next < nodes.size() ? nodes[next] : nullptr);
    copy.graph.replace(computed, shaped->result());
  }

  const std::vector<Array> actual = run_linked(std::move(part), inputs, options_, level_);
  std::vector<double> errors(values.size());
  for (size_t i = 0; i < values.size(); ++i) errors[i] = relative_error(trace_.at(values[i]), actual[i]);
  return errors;
}

std::optional<double> Probe::excess_error_of(const Node* node) const {
  const double error = errors_of({node->result()})[0];
  return error > tolerances_.of(node->result()) ? std::optional(error) : std::nullopt;
}

std::vector<const Node*> Probe::ancestors_of(const Node* last) const {
  std::map<size_t, const Node*> found{{positions_.at(last), last}};
  for (auto next = found.rbegin(); next != found.rend(); ++next)
    for (const Value* operand : next->second->operands())
      if (operand->producer() && std::ranges::count(bypassed_, operand) == 0)
        found.emplace(positions_.at(operand->producer()), operand->producer());
  std::vector<const Node*> nodes;
  nodes.reserve(found.size());
  for (const auto& numbered : found) nodes.push_back(numbered.second);
  return nodes;
}

Difference Probe::first_difference(const Node* wrong, double error) const {
  // Each step compiles most of the model.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(15);
  const auto has_time = [&] { return std::chrono::steady_clock::now() < deadline; };
  while (true) {
    const std::vector<const Node*> nodes = ancestors_of(wrong);
    wrong = *std::partition_point(nodes.begin(), nodes.end() - 1,
                                  [&](const Node* node) { return !has_time() || !excess_error_of(node); });
    const Difference found{wrong->source(), std::string(wrong->op().name()),
                           excess_error_of(wrong).value_or(error), has_time()};
    const auto operand = std::ranges::find_if(wrong->operands(), [&](const Value* value) {
      return found.is_first && value->producer() && excess_error_of(value->producer());
    });
    if (operand == wrong->operands().end()) return found;
    wrong = (*operand)->producer();
  }
}

}  // namespace kiln
