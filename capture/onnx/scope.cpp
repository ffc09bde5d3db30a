#include "kiln/capture/onnx/scope.h"

#include <algorithm>

#include "kiln/capture/capture.h"
#include "kiln/capture/onnx/control/cases.h"
#include "kiln/capture/onnx/file/node_order.h"
#include "kiln/capture/onnx/file/sparse.h"
#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

Data convert_operator(const NodeProto& node, Scope& scope) {
  Call call(node, scope);
  call.ignore("consumed_inputs");  // the first opsets' hint about memory
  Results results = convert_with_labels(*find_operator(node, call.opset()), call);
  call.expect_all_used();
  if (call.is_in_half_chain()) results.data[0] = scope.half_chains().rounded(node, results.first());
  return results.data;
}

}  // namespace

const FunctionProto* find_function(const ModelProto& model, const NodeProto& node) {
  for (const FunctionProto& function : model.functions)
    if (function.name == node.op_type && function.domain == node.domain && function.overload == node.overload)
      return &function;
  return nullptr;
}

Datum load_constant(ModelFile& file, const TensorProto& tensor) {
  if (tensor.data_type != string_type) return ops::constant(file.load(tensor));
  return labelled({tensor.strings.begin(), tensor.strings.end()}, tensor.dims);
}

void Scope::bind(std::string_view name, Binding binding) {
  if (!bindings_.emplace(name, std::move(binding)).second) fail("two values are named '{}'", name);
}

bool Scope::is_given(std::string_view name) const {
  if (name.empty()) return false;
  const auto found = bindings_.find(name);
  if (found == bindings_.end()) return enclosing_ == nullptr || enclosing_->is_given(name);
  const auto* datum = std::get_if<Datum>(&found->second);
  return datum == nullptr || !std::holds_alternative<Absent>(*datum);
}

Datum Scope::datum(std::string_view name) {
  const auto found = bindings_.find(name);
  if (found == bindings_.end() && enclosing_) return with_tied_axes(enclosing_->datum(name));
  if (found == bindings_.end()) fail("'{}' is used, but nothing defines it", name);
  Binding& binding = found->second;
  if (const auto* dense = std::get_if<const TensorProto*>(&binding)) {
    if ((*dense)->data_type == string_type) return load_constant(file(), **dense);
    binding = Literal(file().load(**dense));
  }
  if (const auto* sparse = std::get_if<const SparseTensorProto*>(&binding)) {
    const std::optional<Array> dense = densified(file(), **sparse);
    if (!dense) return scattered(file(), **sparse);
    binding = Literal(*dense);
  }
  if (const auto* literal = std::get_if<Literal>(&binding)) return ops::constant(*literal);
  if (const auto* uncomputed = std::get_if<Uncomputed>(&std::get<Datum>(binding)))
    fail("{}", uncomputed->complaint);
  return std::get<Datum>(binding);
}

Tensor Scope::tensor(std::string_view name) {
  const Datum found = datum(name);
  if (const auto* tensor = std::get_if<Tensor>(&found)) return *tensor;
  fail("expected '{}' to be a tensor of numbers, got {}", name,
       std::holds_alternative<Sequence>(found) ? "a sequence"
       : std::holds_alternative<Absent>(found) ? "nothing"
                                               : "strings or maps");
}

Datum Scope::with_tied_axes(const Datum& outer) const {
  const auto* x = std::get_if<Tensor>(&outer);
  if (x == nullptr || tied_axes_.empty()) return outer;
  const auto tied = [&](Shape sizes) {
    for (Dim& size : sizes) size = size.substitute(tied_axes_);
    return sizes;
  };
  const auto sizes =
      x->type().elements().is_constant() && x->rank() <= 1 ? ops::known_dims(*x) : std::nullopt;
  if (sizes && !is_static(*sizes))
    return ops::cast(ops::from_dims(tied(*sizes), evaluate(x->shape())), x->dtype());
  return ops::reshape(*x, tied(x->shape()));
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

std::vector<bool> Scope::decisions_of(const NodeProto& node) const {
  if (decisions_.contains(&node)) return decisions_.at(&node);
  return enclosing_ ? enclosing_->decisions_of(node) : std::vector<bool>();
}

void Scope::add_decision(const NodeProto& node, bool answer) {
  decisions_[&node] = joined(decisions_of(node), {answer});
}

Data Scope::run(const GraphProto& graph) {
  for (const TensorProto& dense : graph.initializers) bindings_.emplace(dense.name, &dense);
  for (const SparseTensorProto& sparse : graph.sparse_initializers)
    bindings_.emplace(sparse.values.name, &sparse);
  convert_nodes(*this, graph.nodes, graph.outputs);
  Data outputs;
  for (const ValueInfoProto& output : graph.outputs) outputs.push_back(datum(output.name));
  return outputs;
}

Data Scope::run_nested(const GraphProto& graph, const Data& arguments) {
  if (arguments.size() != graph.inputs.size())
    fail("expected a subgraph with {} inputs, got {}", arguments.size(), graph.inputs.size());
  Scope inner = nested();
  for (size_t i = 0; i < arguments.size(); ++i) inner.define(graph.inputs[i].name, arguments[i]);
  return inner.run(graph);
}

Data Scope::run_branch(const GraphProto& graph) {
  Scope inner = nested();
  for (const auto& [own, other] : importing_.free_axes.ties_in(graph)) {
    ops::require_equal(own, other, "this branch needs the axes of that name to have one size");
    inner.tied_axes_[*own.symbol_name()] = other;
  }
  Data outputs = inner.run_nested(graph, {});
  importing_.free_axes.observe(Recording::current().graph(), &graph);
  return outputs;
}

Scope Scope::inner_scope() const {
  if (depth_ == deepest_nesting) fail("subgraphs and calls are nested more than {} deep", deepest_nesting);
  Scope inner(importing_);
  inner.depth_ = depth_ + 1;
  return inner;
}

Scope Scope::nested() {
  Scope inner = inner_scope();
  inner.enclosing_ = this;
  inner.opsets_ = opsets_;
  inner.source_prefix_ = source_prefix_;
  inner.caller_attributes_ = caller_attributes_;
  return inner;
}

const NodeProto* Scope::producer(std::string_view name,
                                 std::initializer_list<std::string_view> op_types) const {
  const auto found = producers_.find(name);
  const NodeProto* node = found == producers_.end() ? nullptr : found->second;
  return node && node->domain.empty() && std::ranges::count(op_types, node->op_type) > 0 ? node : nullptr;
}

void Scope::convert(const NodeProto& node) {
  // Training has made a parameter of its own of such a copy.
  if (importing_.options.training && node.op_type == "Identity" && node.outputs.size() == 1 &&
      defines(node.outputs[0]))
    return;
  const std::string source = source_prefix_ + name_of(node);
  const SourceScope named(source);
  try {
    const FunctionProto* function = find_function(file().proto(), node);
    const Data results = function ? call(*function, node, source) : convert_operator(node, *this);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      producers_[node.outputs[i]] = &node;
      if (i < results.size())
        define(node.outputs[i], results[i]);
      else
        define(node.outputs[i], Uncomputed{fmt::format("output {} of {} is not supported", i, node.op_type)});
    }
  } catch (const Error& error) {
    rethrow_at(std::string_view(error.what()).starts_with(source) ? "" : source, error);
  }
}

Data Scope::call(const FunctionProto& function, const NodeProto& node, const std::string& source) {
  if (node.inputs.size() > function.inputs.size())
    fail("{} takes {} inputs, got {}", function.name, function.inputs.size(), node.inputs.size());
  Scope inner = inner_scope();
  inner.opsets_ = &function.opsets;
  inner.source_prefix_ = source + '/';
  inner.caller_attributes_ = attributes_of(node);
  for (const AttributeProto& attribute : function.defaults)
    inner.caller_attributes_.emplace(attribute.name, &attribute);
  for (size_t i = 0; i < function.inputs.size(); ++i) {
    const bool is_passed = i < node.inputs.size() && is_given(node.inputs[i]);
    inner.bindings_.emplace(function.inputs[i], is_passed ? datum(node.inputs[i]) : Absent{});
  }
  std::vector<ValueInfoProto> wanted;
  wanted.reserve(function.outputs.size());
  for (const std::string_view name : function.outputs) wanted.push_back({.name = name});
  convert_nodes(inner, function.nodes, wanted);
  Data outputs;
  for (const std::string_view name : function.outputs) outputs.push_back(inner.datum(name));
  return outputs;
}

}  // namespace kiln::onnx
