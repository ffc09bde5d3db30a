#include "kiln/ir/module.h"

#include <algorithm>

#include "kiln/ir/analysis/symbols.h"

namespace kiln {
namespace {

using Replacements = std::map<std::string, Dim>;

void substitute(Shape& shape, const Replacements& replacements) {
  for (Dim& dim : shape) dim = dim.substitute(replacements);
}

Op substituted(const Op& op, const Replacements& replacements) {
  if (replacements.empty()) return op;
  return op.edited([&](const Attribute& attribute) {
    for_each_dim(attribute, [&](Dim& dim) { dim = dim.substitute(replacements); });
    if (Body* const* body = std::get_if<Body*>(&attribute.field))
      **body = std::make_shared<Graph>(clone(***body, replacements));
  });
}

void collect_symbols(const Shape& shape, std::vector<Dim>& found) {
  for (const Dim dim : shape) dim.collect_symbols(found);
}

}  // namespace

std::string default_output_name(size_t position) { return fmt::format("output{}", position); }

std::vector<Dim> input_symbols(const Graph& graph) {
  std::vector<Dim> symbols;
  for (const Value* input : graph.inputs())
    for (const Dim dim : input->shape())
      if (dim.symbol_name()) dim.collect_symbols(symbols);
  return symbols;
}

std::vector<Dim> all_symbols(const Graph& graph) {
  std::vector<Dim> symbols;
  for (const Value* input : graph.inputs()) collect_symbols(input->shape(), symbols);
  for (const Node* node : graph.nodes())
    for (const Attribute& attribute : node->op().attributes()) {
      for_each_dim(attribute, [&](Dim dim) { dim.collect_symbols(symbols); });
      if (Body* const* body = std::get_if<Body*>(&attribute.field))
        collect_symbols(all_symbols(***body), symbols);
    }
  for (const Check& check : graph.checks()) collect_symbols({check.left, check.right}, symbols);
  return symbols;
}

Values copy_into(Graph& into, const Graph& graph, const Values& arguments, const Replacements& replacements) {
  for (Check check : graph.checks()) {
    check.left = check.left.substitute(replacements);
    check.right = check.right.substitute(replacements);
    into.add_check(std::move(check));
  }
  std::unordered_map<const Value*, Value*> copies;
  const auto record = [&](const Values& originals, const Values& made) {
    for (size_t i = 0; i < originals.size(); ++i) copies[originals[i]] = made[i];
  };
  const auto copies_of = [&](Values values) {
    for (Value*& value : values) value = copies.at(value);
    return values;
  };
  record(graph.inputs(), arguments);
  for (const Node* node : graph.nodes()) {
    const Node* copy =
        into.add(substituted(node->op(), replacements), copies_of(node->operands()), node->source());
    record(node->results(), copy->results());
  }
  return copies_of(graph.outputs());
}

Graph clone(const Graph& graph, const Replacements& replacements) {
  Graph copy;
  for (const Value* input : graph.inputs()) {
    TensorType type = input->type();
    substitute(type.shape, replacements);
    copy.add_input(std::move(type));
  }
  copy.set_outputs(copy_into(copy, graph, copy.inputs(), replacements));
  return copy;
}

Module clone(const Module& module, const Replacements& replacements) {
  Module copy{{}, module.variables};
  for (const Entry& entry : module.entries)
    copy.entries.push_back({entry.name, entry.input_names, entry.output_names,
                            clone(entry.graph, replacements), entry.frozen_inputs});
  return copy;
}

}  // namespace kiln
