#include "kiln/capture/onnx/scope.h"

#include "kiln/capture/capture.h"
#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/sparse.h"
#include "kiln/capture/ops/creation.h"

namespace kiln::onnx {
namespace {

Results convert(const NodeProto& node, Scope& scope) {
  Call call(node, scope);
  Results results = find_operator(node)->convert(call);
  call.expect_all_used();
  if (call.is_in_half_chain()) results.tensors[0] = scope.half_chains().rounded(node, results.tensors[0]);
  return results;
}

}  // namespace

std::string name_of(const NodeProto& node) {
  if (!node.name.empty()) return std::string(node.name);
  return fmt::format("{}({})", node.op_type, node.outputs.empty() ? "" : node.outputs[0]);
}

const FunctionProto* find_function(const ModelProto& model, const NodeProto& node) {
  for (const FunctionProto& function : model.functions)
    if (function.name == node.op_type && function.domain == node.domain && function.overload == node.overload)
      return &function;
  return nullptr;
}

void Scope::bind(std::string_view name, Binding binding) {
  if (!bindings_.emplace(name, std::move(binding)).second) fail("two values are named '{}'", name);
}

bool Scope::is_given(std::string_view name) const {
  if (name.empty()) return false;
  const auto found = bindings_.find(name);
  if (found == bindings_.end()) return enclosing_ == nullptr || enclosing_->is_given(name);
  return !std::holds_alternative<Absent>(found->second);
}

Tensor Scope::tensor(std::string_view name) {
  const auto found = bindings_.find(name);
  if (found == bindings_.end() && enclosing_) return enclosing_->tensor(name);
  if (found == bindings_.end() || !is_given(name)) fail("'{}' is used before anything defines it", name);
  Binding& binding = found->second;
  if (std::holds_alternative<Tensors>(binding)) fail("the sequence '{}' is not supported here", name);
  if (const auto* dense = std::get_if<const TensorProto*>(&binding)) binding = Literal(file_.load(**dense));
  if (const auto* sparse = std::get_if<const SparseTensorProto*>(&binding)) {
    const std::optional<Array> dense = densified(file_, **sparse);
    if (!dense) return scattered(file_, **sparse);
    binding = Literal(*dense);
  }
  const auto* literal = std::get_if<Literal>(&binding);
  return literal ? ops::constant(*literal) : std::get<Tensor>(binding);
}

Tensors Scope::sequence(std::string_view name) const {
  const auto found = bindings_.find(name);
  if (found == bindings_.end() && enclosing_) return enclosing_->sequence(name);
  const Tensors* items = found == bindings_.end() ? nullptr : std::get_if<Tensors>(&found->second);
  if (items == nullptr) fail("expected '{}' to be a sequence", name);
  return *items;
}

Scope::Attributes Scope::attributes_of(const NodeProto& node) const {
  Attributes attributes;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.reference.empty())
      attributes[attribute.name] = &attribute;
    else if (caller_attributes_.contains(attribute.reference))
      attributes[attribute.name] = caller_attributes_.at(attribute.reference);
  }
  return attributes;
}

Tensors Scope::run(const GraphProto& graph) {
  for (const TensorProto& dense : graph.initializers) bindings_.emplace(dense.name, &dense);
  for (const SparseTensorProto& sparse : graph.sparse_initializers)
    bindings_.emplace(sparse.values.name, &sparse);
  for (const NodeProto& node : graph.nodes) run(node);
  Tensors outputs;
  for (const ValueInfoProto& output : graph.outputs) outputs.push_back(tensor(output.name));
  return outputs;
}

Tensors Scope::run_nested(const GraphProto& graph, const Tensors& arguments) {
  if (arguments.size() != graph.inputs.size())
    fail("expected a subgraph with {} inputs, got {}", arguments.size(), graph.inputs.size());
  Scope inner = inner_scope();
  inner.enclosing_ = this;
  inner.opsets_ = opsets_;
  inner.source_prefix_ = source_prefix_;
  inner.caller_attributes_ = caller_attributes_;
  for (size_t i = 0; i < arguments.size(); ++i) inner.define(graph.inputs[i].name, arguments[i]);
  return inner.run(graph);
}

Scope Scope::inner_scope() const {
  if (depth_ == deepest_nesting) fail("subgraphs and calls are nested more than {} deep", deepest_nesting);
  Scope inner(file_, random_keys_, options_);
  inner.depth_ = depth_ + 1;
  return inner;
}

void Scope::run(const NodeProto& node) {
  // Training has made a parameter of its own of such a copy.
  if (options_.training && node.op_type == "Identity" && node.outputs.size() == 1 && defines(node.outputs[0]))
    return;
  const std::string source = source_prefix_ + name_of(node);
  const SourceScope named(source);
  try {
    const FunctionProto* function = find_function(file_.proto(), node);
    const auto [results, is_sequence] = function ? call(*function, node, source) : convert(node, *this);
    if (is_sequence && node.outputs.size() == 1) return bind(node.outputs[0], results);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      if (i >= results.size()) fail("output {} of {} is not supported", i, node.op_type);
      define(node.outputs[i], results[i]);
    }
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(source)) throw;
    fail("{}: {}", source, error.what());
  }
}

Tensors Scope::call(const FunctionProto& function, const NodeProto& node, const std::string& source) {
  if (node.inputs.size() > function.inputs.size())
    fail("{} takes {} inputs, got {}", function.name, function.inputs.size(), node.inputs.size());
  Scope inner = inner_scope();
  inner.opsets_ = function.opsets;
  inner.source_prefix_ = source + '/';
  inner.caller_attributes_ = attributes_of(node);
  for (const AttributeProto& attribute : function.defaults)
    inner.caller_attributes_.emplace(attribute.name, &attribute);
  for (size_t i = 0; i < function.inputs.size(); ++i) {
    const bool is_passed = i < node.inputs.size() && is_given(node.inputs[i]);
    inner.bindings_.emplace(function.inputs[i], is_passed ? Binding(tensor(node.inputs[i])) : Absent{});
  }
  for (const NodeProto& step : function.nodes) inner.run(step);
  Tensors outputs;
  for (const std::string_view name : function.outputs) outputs.push_back(inner.tensor(name));
  return outputs;
}

}  // namespace kiln::onnx
