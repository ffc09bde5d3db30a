#include "kiln/capture/trace.h"

#include <algorithm>

#include "kiln/capture/ops/emit.h"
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

Tensors Trace::replay(const Tensors& arguments, const std::map<std::string, Dim>& replacements) const {
  Recording& recording = Recording::current();
  Values values(level_.graph->inputs().size());
  for (size_t i = 0; i < argument_count_; ++i) values[i] = recording.value_of(arguments[i]);
  for (const auto& [outer, input] : level_.captures)
    if (input->use_count() > 0) values[input->index()] = recording.value_of(outer);
  Tensors outputs;
  for (Value* output : copy_into(recording.graph(), *level_.graph, values, replacements))
    outputs.push_back(recording.tensor_of(output));
  return outputs;
}

LoopTrace::LoopTrace(const std::function<Tensors(const Tensors&)>& body, const Tensors& initial, Axes known)
    : carried_(types_of(initial)) {
  while (!trace_ || !known.empty()) {
    for (const auto& [value, axis] : known)
      carried_[value].shape[axis] = Recording::current().new_symbol("size");
    varying_.merge(known);
    const Types next = trace_.emplace(carried_, body).output_types();
    if (next.size() < carried_.size())
      ops::refuse("expected {} carried values, got {}", carried_.size(), next.size());
    for (size_t i = 0; i < carried_.size(); ++i) {
      if (carried_[i].dtype != next[i].dtype || carried_[i].rank() != next[i].rank())
        ops::refuse("carried value {} cannot be both {} and {}", i, carried_[i], next[i]);
      for (size_t axis = 0; axis < next[i].shape.size(); ++axis)
        if (carried_[i].shape[axis] != next[i].shape[axis] && !varying_.contains({i, axis}))
          known.emplace(i, axis);
    }
  }
}

Shape LoopTrace::varying_sizes() const {
  Shape sizes;
  for (const auto& [value, axis] : varying_) sizes.push_back(carried_[value].shape[axis]);
  return sizes;
}

Tensors LoopTrace::replay(const Tensors& carried, std::map<std::string, Dim> replacements) const {
  for (const auto& [value, axis] : varying_)
    replacements[*carried_[value].shape[axis].symbol_name()] = carried[value].shape()[axis];
  return trace_->replay(carried, replacements);
}

Types types_of(const Tensors& tensors) {
  Types types;
  for (const Tensor& tensor : tensors) types.push_back(tensor.type());
  return types;
}

}  // namespace kiln
