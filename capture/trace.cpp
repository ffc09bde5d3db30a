#include "kiln/capture/trace.h"

#include <algorithm>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/module.h"

namespace kiln {
namespace {

size_t position_of(const Tensor& tensor, const Tensors& tensors) {
  Recording& recording = Recording::current();
  const Value* value = recording.value_of(tensor);
  return std::ranges::find(tensors, value, [&](const Tensor& other) { return recording.value_of(other); }) -
         tensors.begin();
}

}  // namespace

Trace::Trace(const Types& arguments, const std::function<Tensors(const Tensors&)>& body)
    : argument_count_(arguments.size()) {
  Recording& recording = Recording::current();
  level_ = recording.record_body([&] {
    Tensors inputs;
    for (const TensorType& type : arguments)
      inputs.push_back(recording.tensor_of(recording.graph().add_input(type)));
    Values outputs;
    for (const Tensor& output : body(inputs)) outputs.push_back(recording.value_of(output));
    recording.graph().set_outputs(outputs);
  });
  erase_dead_nodes(*level_.graph);
}

bool Trace::is_local(Dim size) const {
  return std::ranges::any_of(level_.graph->nodes(),
                             [&](const Node* node) { return mentions(size, defined_symbols(node->op())); });
}

void Trace::add_captures(Tensors& captures) const {
  for (const auto& [outer, input] : level_.captures)
    if (input->use_count() > 0 && position_of(outer, captures) == captures.size()) captures.push_back(outer);
}

Body Trace::close(const Tensors& captures) const {
  const Graph& recorded = *level_.graph;
  Graph body;
  Values arguments(recorded.inputs().size());
  for (size_t i = 0; i < argument_count_; ++i) arguments[i] = body.add_input(recorded.inputs()[i]->type());
  for (const Tensor& capture : captures) body.add_input(capture.type());
  for (const auto& [outer, input] : level_.captures)
    if (input->use_count() > 0)
      arguments[input->index()] = body.inputs()[argument_count_ + position_of(outer, captures)];
  body.set_outputs(copy_into(body, recorded, arguments));
  return std::make_shared<Graph>(std::move(body));
}

Types types_of(const Tensors& tensors) {
  Types types;
  for (const Tensor& tensor : tensors) types.push_back(tensor.type());
  return types;
}

}  // namespace kiln
