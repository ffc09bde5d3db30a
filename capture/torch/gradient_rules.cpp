#include "kiln/capture/torch/gradient_rules.h"

#include <algorithm>

namespace kiln::torch {

bool starts_gradient_rule(const FxNode& node) { return node.target == "kiln.begin_gradient_rule.default"; }
bool ends_gradient_rule(const FxNode& node) { return node.target == "kiln.end_gradient_rule.default"; }

size_t gradient_rule_length(std::span<const FxNode> nodes) {
  const auto end = std::ranges::find_if(nodes, ends_gradient_rule);
  if (end == nodes.end() || end->arguments.size() != 3)
    fail("{}: a gradient rule has no end", nodes.front().source);
  return end - nodes.begin() + 1;
}

GradientRule outline_gradient_rule(std::span<const FxNode> nodes, const FxGraph& around) {
  const auto listed = [&](size_t position) { return flattened({nodes.back().arguments[position].second}); };
  GradientRule rule{listed(0),
                    listed(1),
                    {flattened(nodes.front().results), {nodes.begin() + 1, nodes.end() - 1}, listed(2), {}}};
  if (rule.body.inputs.size() != rule.results.size()) fail("the two ends of a gradient rule do not match");
  const auto is_new = [&](const std::string& name) {
    return around.tensors.contains(name) && rule.body.tensors.emplace(name, around.tensors.at(name)).second;
  };
  for (const FxNode& node : nodes) {
    for (const std::string& name : tensor_operands(node))
      if (is_new(name)) rule.body.inputs.push_back({TensorName{name}});
    for (const Argument& result : flattened(node.results))
      if (const auto* tensor = result.as<TensorName>()) is_new(tensor->name);
  }
  return rule;
}

}  // namespace kiln::torch
