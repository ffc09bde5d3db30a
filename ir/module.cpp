#include "kiln/ir/module.h"

#include <algorithm>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/shape/dim_walk.h"

namespace kiln {
namespace {

using Replacements = std::map<std::string, Dim>;

class Copier {
 public:
  explicit Copier(const Replacements& replacements)
      : replaces_any_(!replacements.empty()), substitution_(substitution(replacements)) {}

  Graph clone(const Graph& graph) {
    Graph copy;
    for (const Value* input : graph.inputs()) {
      TensorType type = input->type();
      for (Dim& size : type.shape) substitute(size);
      copy.add_input(std::move(type));
    }
    copy.set_outputs(copy_into(copy, graph, copy.inputs()));
    return copy;
  }

  Values copy_into(Graph& into, const Graph& graph, const Values& arguments) {
    for (Check check : graph.checks()) {
      substitute(check.left);
      substitute(check.right);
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
      const Node* copy = into.add(substituted(node->op()), copies_of(node->operands()), node->source());
      record(node->results(), copy->results());
    }
    return copies_of(graph.outputs());
  }

 private:
  void substitute(Dim& dim) {
    if (replaces_any_) dim = substitution_(dim);
  }

  Op substituted(const Op& op) {
    if (!replaces_any_) return op;
    return op.edited([&](const Attribute& attribute) {
      for_each_dim(attribute, [&](Dim& dim) { substitute(dim); });
      if (Body* const* body = std::get_if<Body*>(&attribute.field))
        **body = std::make_shared<Graph>(clone(***body));
    });
  }

  bool replaces_any_;
  DimFold<Dim> substitution_;
};

void add_symbols(const Graph& graph, SymbolSet& symbols) {
  for (const Value* input : graph.inputs()) symbols.add(input->shape());
  for (const Node* node : graph.nodes())
    for (const Attribute& attribute : node->op().attributes()) {
      for_each_dim(attribute, [&](Dim dim) { symbols.add(dim); });
      if (Body* const* body = std::get_if<Body*>(&attribute.field)) add_symbols(***body, symbols);
    }
  for (const Check& check : graph.checks()) symbols.add({check.left, check.right});
}

}  // namespace

std::string default_output_name(size_t position) { return fmt::format("output{}", position); }

std::vector<Dim> input_symbols(const Graph& graph) {
  SymbolSet found;
  for (const Value* input : graph.inputs())
    for (const Dim dim : input->shape())
      if (dim.symbol_name()) found.add(dim);
  return found.symbols();
}

std::vector<Dim> all_symbols(const Graph& graph) {
  SymbolSet found;
  add_symbols(graph, found);
  return found.symbols();
}

Values copy_into(Graph& into, const Graph& graph, const Values& arguments, const Replacements& replacements) {
  return Copier(replacements).copy_into(into, graph, arguments);
}

Graph clone(const Graph& graph, const Replacements& replacements) {
  return Copier(replacements).clone(graph);
}

Module clone(const Module& module, const Replacements& replacements) {
  Module copy{{}, module.variables, module.metadata};
  for (const Entry& entry : module.entries)
    copy.entries.push_back({entry.name, entry.input_names, entry.output_names,
                            clone(entry.graph, replacements), entry.frozen_inputs});
  return copy;
}

}  // namespace kiln
