#include "kiln/compiler/specialize/size_cases.h"

#include <algorithm>
#include <unordered_map>

#include "kiln/capture/autodiff/tape.h"
#include "kiln/capture/inclusion.h"
#include "kiln/capture/ops.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/rows.h"
#include "kiln/ir/primitives/state.h"
#include "kiln/passes/bodies.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// Large literals are equal only if they are the same one, and each trace has its own.
class WeightPool {
 public:
  bool share(Graph& graph) {
    bool changed = false;
    for (Node* node : graph.snapshot()) {
      const auto* constant = node->as<Constant>();
      if (!constant || node->is_erased()) continue;
      const Literal first = first_equal(constant->value);
      if (first == constant->value) continue;
      graph.replace(node, Constant{first}, {});
      changed = true;
    }
    return changed;
  }

 private:
  Literal first_equal(const Literal& literal) {
    for (auto [known, end] = by_identity_.equal_range(literal.hash()); known != end; ++known)
      if (known->second == literal) return literal;
    const Array array = literal.array();
    const size_t hash = std::hash<std::string_view>{}(
        {reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size()});
    for (auto [known, end] = by_content_.equal_range(hash); known != end; ++known)
      if (known->second.array() == array) return known->second;
    by_identity_.emplace(literal.hash(), literal);
    by_content_.emplace(hash, literal);
    return literal;
  }

  std::unordered_multimap<size_t, Literal> by_identity_, by_content_;
};

/// An axis of size 1 that only one trace has must not tell its ops from the other's.
bool overlook_unit_axes(Graph& graph) {
  return rewrite(graph, [](const Builder& build, const Node& node) -> Value* {
    if (node.as<Reduce>() && node.result()->type() == node.operand(0)->type()) return node.operand(0);
    if (!(node.as<Elementwise>() || node.as<Cast>()) || node.result()->rank() == 1) return nullptr;
    Values flat;
    for (Value* operand : node.operands())
      flat.push_back(build.reshape(operand, {operand->type().elements()}));
    return build.reshape(build.add(node.op(), flat), node.result()->shape());
  });
}

/// What the module would write to its variables comes back as further outputs.
Module without_writes(const Module& module) {
  Module pure = clone(module);
  Entry& entry = pure.entries.at(0);
  for (Node* node : entry.graph.snapshot()) {
    const auto* write = node->as<WriteVariable>();
    if (!write) continue;
    entry.output_names.push_back(write->variable);
    entry.graph.set_outputs(joined(entry.graph.outputs(), node->operands()));
    entry.graph.erase(node);
  }
  return pure;
}

void declare_variables_of_both(Capture& capture, const Module& first, const Module& second) {
  declare_variables(capture, first);
  for (const Variable& variable : second.variables)
    if (std::ranges::count(first.variables, variable.name, &Variable::name) == 0)
      capture.variable(variable.name, variable.initial);
}

Dim find_dimension(const Module& module, const std::string& name) {
  for (const Dim symbol : input_symbols(module.entries.at(0).graph))
    if (symbol.symbol_name() == name) return symbol;
  fail("the model has no free dimension '{}'", name);
}

}  // namespace

bool provably_agree(const Module& first, const Module& second) {
  const Module a = without_writes(first), b = without_writes(second);
  if (a.entries[0].output_names != b.entries[0].output_names) return false;
  // In one graph, whatever the two compute alike merges into one value.
  Module both;
  {
    Capture capture;
    const SourceScope named("torch.export");
    const Tensors inputs = declare_inputs(capture, a);
    declare_variables_of_both(capture, a, b);
    std::vector<Output> outputs;
    for (const Module* module : {&a, &b})
      for (const Tensor& result : apply_model(*module, inputs))
        outputs.push_back({default_output_name(outputs.size()), result});
    capture.end_entry({.inputs = inputs, .outputs = outputs});
    both = capture.finish();
  }
  Graph& graph = both.entries[0].graph;
  const auto have_merged = [&] {
    const size_t count = graph.outputs().size() / 2;
    return std::ranges::equal(part(graph.outputs(), 0, count), part(graph.outputs(), count),
                              [](const Value* x, const Value* y) {
                                return x == y || (x->type() == y->type() && x->type().elements() == 0);
                              });
  };
  WeightPool pool;
  constexpr int most_rounds = 12;
  for (int round = 0; round < most_rounds && !have_merged(); ++round) {
    bool changed = apply_throughout(graph, [&](Graph& each) { return pool.share(each); });
    for (const auto pass : {merge_duplicates, fold_constants, simplify_views, simplify_arithmetic})
      changed |= apply_throughout(graph, pass);
    if (!changed && !apply_throughout(graph, overlook_unit_axes)) break;
  }
  return have_merged();
}

Module with_size_case(const Module& general, const std::string& dimension, int64_t size,
                      const Module& special) {
  const Entry& entry = general.entries.at(0);
  if (entry.output_names != special.entries.at(0).output_names) fail("it has other outputs there");
  const Bounds bounds = find_dimension(general, dimension).bounds();
  const Dim free = Dim::symbol(dimension, {std::min(bounds.min, size), bounds.max});
  const Module widened = clone(general, {{dimension, free}});

  Capture capture;
  const SourceScope named(fmt::format("{}={}", dimension, size));
  const Tensors inputs = declare_inputs(capture, widened);
  declare_variables_of_both(capture, general, special);
  // A size that both branches spell alike is known before the run.
  const auto run_special = [&] {
    Tensors results = apply_model(special, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      const Shape& usual = widened.entries[0].graph.outputs()[i]->shape();
      Shape shape = results[i].shape();
      for (size_t axis = 0; axis < std::min(shape.size(), usual.size()); ++axis)
        if (usual[axis].substitute({{dimension, size}}) == shape[axis]) shape[axis] = usual[axis];
      results[i] = autodiff::spelled_as(results[i], shape);
    }
    return results;
  };
  std::vector<Output> outputs;
  for (const Tensor& result :
       ops::conditional(ops::equal(free, size), run_special, [&] { return apply_model(general, inputs); }))
    outputs.push_back({entry.output_names[outputs.size()], result});
  capture.end_entry({entry.name, inputs, outputs});
  Module module = capture.finish();
  WeightPool pool;
  apply_throughout(module.entries[0].graph, [&](Graph& graph) { return pool.share(graph); });
  return module;
}

Module without_size(const Module& general, const std::string& dimension, int64_t size,
                    const std::string& reason) {
  const Dim excess = find_dimension(general, dimension) - size;
  Module module = clone(general);
  module.entries[0].graph.add_check(
      {1, Check::Relation::at_most, max(excess, -excess), reason, "torch.export"});
  return module;
}

}  // namespace kiln
