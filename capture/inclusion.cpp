#include "kiln/capture/inclusion.h"

#include <algorithm>

#include "kiln/capture/autodiff/tape.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/primitives/replicas.h"

namespace kiln {

Tensors declare_inputs(Capture& capture, const Module& model) {
  const Entry& entry = model.entries.at(0);
  Tensors inputs;
  for (const Value* input : entry.graph.inputs())
    inputs.push_back(capture.input(entry.input_names[input->index()], input->dtype(), input->shape()));
  return inputs;
}

void declare_variables(Capture& capture, const Module& model) {
  for (const Variable& variable : model.variables) {
    if (variable.whole)
      ops::refuse("a model with the partitioned variable '{}' cannot be part of another", variable.name);
    capture.variable(variable.name, variable.initial);
  }
}

Tensors apply_model(const Module& model, const Tensors& inputs) {
  return apply_entry(model.entries.at(0), inputs);
}

Tensors apply_entry(const Entry& entry, const Tensors& inputs) {
  const Graph graph = fitted_to(entry.graph, inputs);
  Tensors arguments;
  for (const Value* input : graph.inputs())
    arguments.push_back(autodiff::spelled_as(inputs[input->index()], input->shape()));
  return autodiff::apply_graph(graph, autodiff::all_present(arguments));
}

Graph fitted_to(const Graph& graph, const Tensors& arguments) {
  if (arguments.size() != graph.inputs().size())
    ops::refuse("expected {} inputs, got {}", graph.inputs().size(), arguments.size());
  std::map<std::string, Dim> renamed;
  for (const Value* input : graph.inputs()) {
    const Tensor& argument = arguments[input->index()];
    if (argument.dtype() != input->dtype() ||
        !std::ranges::equal(argument.shape(), input->shape(), std::not_fn(provably_different)))
      ops::refuse("expected {} as input {}, got {}", input->type(), input->index(), argument.type());
    for (int64_t axis = 0; axis < input->rank(); ++axis) {
      const Dim size = input->shape()[axis], given = argument.size(axis);
      const Dim expected =
          size.symbol_name() ? renamed.try_emplace(*size.symbol_name(), given).first->second : size;
      if (size.symbol_name() || size.is_constant())
        ops::require_equal(given, expected, "the model needs this size");
      ops::require_at_most(size.bounds().min, given, "the model needs this size or more");
      if (size.bounds().max != unbounded)
        ops::require_at_most(given, size.bounds().max, "the model needs this size or less");
    }
  }
  for (const Dim symbol : all_symbols(graph))
    if (const std::string name = *symbol.symbol_name();
        !renamed.contains(name) && symbol != replica_count_symbol())
      renamed[name] = Recording::current().new_symbol(name.substr(0, name.find('#')), symbol.bounds());
  return clone(graph, renamed);
}

}  // namespace kiln
