#include "kiln/capture/torch/scope.h"

#include <algorithm>

#include "kiln/capture/autodiff/unknown_gradient.h"
#include "kiln/capture/capture.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/bits.h"
#include "kiln/capture/torch/control_flow.h"
#include "kiln/capture/torch/gradient_rules.h"
#include "kiln/capture/torch/operators.h"

namespace kiln::torch {
namespace {

Value* value_of(const Tensor& tensor) { return Recording::current().value_of(tensor); }
Builder builder() { return Recording::current().builder(); }

bool has_same_strides(const IndexMap& a, const IndexMap& b) {
  return a.shape == b.shape && a.strides == b.strides;
}

bool shares_storage(Storage storage, const IndexMap& operand, const IndexMap& result) {
  if (storage == Storage::shared_if_possible) return operand.reshaped(result.shape).has_value();
  if (storage == Storage::shared_if_dense) return has_same_strides(operand, IndexMap::dense(operand.shape));
  if (storage == Storage::shared_if_in_order) return operand == result;
  return true;
}

bool strides_decide(Storage storage, const Shape& operand, const Shape& result) {
  if (storage == Storage::shared_if_possible) return reshaping_joins_axes(operand, result);
  return storage == Storage::shared_if_dense || storage == Storage::shared_if_in_order;
}

}  // namespace

Tensor with_shape(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const std::string reason =
      fmt::format("PyTorch has the shape {} where Kiln has {}", to_string(shape), to_string(x.shape()));
  ops::require_equal(x.rank(), shape.size(), reason);
  for (size_t axis = 0; axis < shape.size(); ++axis) ops::require_equal(x.shape()[axis], shape[axis], reason);
  return ops::reshape(x, shape);
}

void Scope::define(const std::string& name, const Tensor& value, const InputNames& inputs) {
  Value* const typed = value_of(conformed(value, name));  // first, since the layout may need its sizes
  tensors_.insert_or_assign(name, Alias(typed, sizes_.layout(meta(name)), inputs));
}

void Scope::define_number(const Argument& stated, const Tensor& value) {
  if (is_float(value.dtype())) {
    const auto* formula = stated.as<Formula>();
    // Tracing has put the value of a constant wherever it is used.
    if (!formula) return;
    const Expression symbol = parse_expression(formula->text);
    if (symbol.text != "Symbol" || symbol.operands.size() != 1)
      ops::refuse("the number {} is not supported", formula->text);
    sizes_.learn_real(symbol.operands[0].text, ops::cast(ops::reshape(value, {}), DType::f64));
    return;
  }
  const Dim actual = ops::to_dim(ops::cast(value, DType::i64));
  sizes_.learn(stated, actual);
  ops::require_equal(actual, sizes_.dim(stated), "the number must be what the model was traced for");
}

void Scope::run() {
  for (std::span<const FxNode> rest = graph_.nodes; !rest.empty();) {
    const FxNode& node = rest.front();
    const std::span<const FxNode> nodes =
        rest.first(starts_gradient_rule(node) ? gradient_rule_length(rest) : 1);
    rest = rest.subspan(nodes.size());
    if (only_computes_sizes(node)) continue;
    const SourceScope named(node.source);
    try {
      node_inputs_ = layout_inputs_of(node);
      if (starts_gradient_rule(node))
        run_gradient_rule(nodes);
      else if (region_of(node))
        run_region(node);
      else if (is_control_flow(node))
        define_results(node, run_control_flow(node, *this));
      else
        run(node);
    } catch (const Error& error) {
      if (std::string_view(error.what()).starts_with(node.source) || region_of(node)) throw;
      ops::refuse("{}", error.what());
    }
  }
}

Tensors Scope::call(const FxGraph& graph, const std::vector<OptionalTensor>& arguments) const {
  if (arguments.size() != graph.inputs.size()) ops::refuse("the arguments do not match the graph");
  Sizes sizes = sizes_;  // what the graph learns holds only inside it
  Scope inner(graph, sizes, shared_);
  for (size_t i = 0; i < arguments.size(); ++i)
    if (const auto* input = graph.inputs[i].as<TensorName>(); input && arguments[i])
      inner.define(input->name, *arguments[i], node_inputs_);
  inner.run();
  for (const Argument& input : graph.inputs)
    if (const auto* tensor = input.as<TensorName>(); tensor && inner.alias(tensor->name).was_written())
      ops::refuse("a branch or a loop's body that overwrites its input is not supported");
  Tensors results;
  for (const Argument& output : flattened(graph.outputs)) results.push_back(inner.operand(output));
  return results;
}

void Scope::define_results(const FxNode& node, const Tensors& results) {
  const Argument::List stated = flattened(node.results);
  if (stated.size() != results.size()) ops::refuse("the results do not match the graph");
  for (size_t i = 0; i < results.size(); ++i) {
    if (const auto* tensor = stated[i].as<TensorName>())
      define(tensor->name, results[i], node_inputs_);
    else if (stated[i].as<Formula>())
      define_number(stated[i], results[i]);
  }
}

void Scope::run(const FxNode& node) {
  if (ends_gradient_rule(node)) ops::refuse("a gradient rule has no beginning");
  const auto [row, is_in_place, goes_by_parts] = *find_operator(node);
  Call call(node, *this);
  auto [results, chosen] = goes_by_parts ? convert_by_parts(*row, call) : row->convert(call);
  Storage storage = chosen.value_or(row->storage);
  if (storage == Storage::shared_if_same)
    storage = value_of(results[0]) == value_of(call.self()) ? Storage::shared : Storage::fresh;
  if (storage == Storage::shared_if_unchanged)
    storage = !keeps_type(call) || call.flag("copy") ? Storage::fresh
              : call.has("memory_format")            ? Storage::shared_if_in_order
                                                     : Storage::shared;
  if (node.is_in_custom_function) results = without_known_gradient(node, results);
  if (!has_gradients_)
    for (Tensor& result : results) result = ops::detach(result);
  call.expect_all_arguments_read();
  for (size_t i = 0; i < std::min(results.size(), call.result_count()); ++i) {
    const std::string* name = call.result_name(i);
    if (name == nullptr) continue;
    if (storage == Storage::fresh && is_in_place) {
      Alias& self = alias(call.self_name());
      overwrite(self, conformed(results[i], *name));
      tensors_.insert_or_assign(*name, self);
    } else if (storage == Storage::fresh || storage == Storage::shared_lazily) {
      define(*name, results[i], node_inputs_);
      if (storage == Storage::shared_lazily)
        for (const std::string& viewed : {*name, call.self_name()}) alias(viewed).forbid_writes();
    } else {
      // An in-place view, such as squeeze_, changes no element.
      const bool is_view = define_view(*name, call.base_name(i), results[i], storage);
      if (is_view && (storage == Storage::detached || (!has_gradients_ && !is_in_place)))
        alias(*name).detach();
    }
  }
}

bool Scope::keeps_type(const Call& call) const {
  if (!call.result_name(0)) return false;
  const TensorMeta &operand = meta(call.self_name()), &result = meta(*call.result_name(0));
  return operand.dtype == result.dtype && operand.is_complex == result.is_complex;
}

bool Scope::define_view(const std::string& name, const std::string& base_name, const Tensor& value,
                        Storage storage) {
  Value* const typed = value_of(conformed(value, name));
  const IndexMap layout = sizes_.layout(meta(name));
  const Alias base = alias(base_name);
  const bool is_view = shares_storage(storage, base.layout(), layout);
  Alias result = is_view ? base.view(typed, layout) : Alias(typed, layout, base.layout_inputs());
  if (strides_decide(storage, base.layout().shape, layout.shape)) result.branch_from(base);
  tensors_.insert_or_assign(name, result);
  return is_view;
}

Tensors Scope::without_known_gradient(const FxNode& node, const Tensors& results) {
  Tensors operands;
  for (const std::string& name : tensor_operands(node)) operands.push_back(read(name));
  return autodiff::with_unknown_gradient(results, operands,
                                         "a torch.autograd.Function has a backward of its own, which export "
                                         "does not keep; give Kiln the module itself");
}

void Scope::run_gradient_rule(std::span<const FxNode> nodes) {
  const GradientRule rule = outline_gradient_rule(nodes, graph_);
  const auto read_all = [&](const Argument::List& names) {
    Tensors all;
    for (const Argument& name : names) all.push_back(operand(name));
    return all;
  };
  const Tensors results = read_all(rule.results),
                captured = read_all(part(rule.body.inputs, std::ssize(results)));
  const auto pull_back = [&](const Tensors& gradients) {
    const Tensors arguments = joined(gradients, captured);
    return call(rule.body, {arguments.begin(), arguments.end()});
  };
  define_results(nodes.back(), ops::with_gradient(results, read_all(rule.arguments), pull_back));
}

/// Autograd does not see a write through a detached tensor or under no_grad, so the storage's gradient goes
/// on to its old value.
void Scope::overwrite(Alias& tensor, const Tensor& value) const {
  if (value.dtype() != tensor.stored_type())
    return overwrite(tensor, reinterpreted(value, tensor.stored_type()));
  if (!is_float(value.dtype()) || (has_gradients_ && !tensor.is_detached()))
    return tensor.write(builder(), value_of(value));
  const Tensor old = Recording::current().tensor_of(tensor.read_at(builder(), tensor.layout()));
  tensor.write(builder(), value_of(ops::with_gradient({value}, {old}, std::identity())[0]));
  if (tensor.is_detached()) tensor = tensor.view(value_of(value), tensor.layout());
}

/// The arguments are the region's settings, its graph, and then that graph's inputs.
void Scope::run_region(const FxNode& node) {
  const FxGraph& graph = *region_of(node);
  if (graph.inputs.size() >= node.arguments.size() || graph.outputs.size() < node.results.size())
    ops::refuse("the region does not match its graph");
  const auto pass = [](Scope& from, const Argument& given, Scope& to, const Argument& taken) {
    if (given.as<TensorName>() && taken.as<TensorName>())
      to.tensors_.insert_or_assign(taken.as<TensorName>()->name, from.alias(given.as<TensorName>()->name));
  };
  Scope inner(graph, sizes_, shared_);
  const bool* enables = node.arguments[0].second.as<bool>();
  inner.has_gradients_ = enables ? *enables : has_gradients_;
  const size_t first_input = node.arguments.size() - graph.inputs.size();
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    pass(*this, node.arguments[first_input + i].second, inner, graph.inputs[i]);
  inner.run();
  const Argument::List results = flattened(node.results);
  for (size_t i = 0; i < std::min(results.size(), graph.outputs.size()); ++i)
    pass(inner, graph.outputs[i], *this, results[i]);
}

/// The export states each result's type. Its shape is the simpler, since it was worked out under the guards.
Tensor Scope::conformed(const Tensor& result, const std::string& name) {
  const DType dtype = meta(name).dtype;
  if (is_float(result.dtype()) != is_float(dtype))
    ops::refuse("PyTorch has {} where Kiln has {}", dtype, result.dtype());
  const Argument::List& stated = meta(name).sizes;
  for (size_t axis = 0; axis < std::min(stated.size(), result.shape().size()); ++axis)
    sizes_.learn(stated[axis], result.shape()[axis]);
  return with_shape(ops::cast(result, dtype), sizes_.shape(stated));
}

Alias& Scope::alias(const std::string& name) {
  const auto found = tensors_.find(name);
  if (found != tensors_.end()) return found->second;
  for (const FxNode& node : graph_.nodes)
    for (size_t i = 0; const Argument& result : flattened(node.results))
      if (++i; result.as<TensorName>() && result.as<TensorName>()->name == name)
        fail("{}: result {} of {} is used, but is not supported", node.source, i - 1, node.target);
  ops::refuse("tensor '{}' is not defined", name);
}

Tensor Scope::read(const std::string& name) {
  if (const Kinship::Family* family = alias(name).kinship().changed_elsewhere()) {
    sizes_.record_stride_checks();
    shared_.strided_inputs.insert(family->inputs.begin(), family->inputs.end());
    for (const Dim size : family->copied_sizes)
      if (!size.is_constant())
        ops::require_at_most(1, max(size - 1, 1 - size),
                             "the model writes to a copy that could be a view at a size of 1");
  }
  return reinterpreted(Recording::current().tensor_of(alias(name).read(builder())), meta(name).dtype);
}

Tensor Scope::read_at(const std::string& name, const IndexMap& layout) {
  // An input or a weight may be a window on a larger storage, of which the archive tells nothing.
  const IndexMap& known = alias(name).known_part();
  if (is_static(known.strides) && !memory_order(known))
    ops::refuse("the storage of a tensor that has gaps or overlaps cannot be read as a whole");
  ops::require_at_most(known.offset, layout.offset,
                       "the elements before a tensor in its storage are not known");
  return reinterpreted(Recording::current().tensor_of(alias(name).read_at(builder(), layout)),
                       meta(name).dtype);
}

void Scope::write(const std::string& name, const Tensor& value) {
  alias(name).write(builder(), value_of(reinterpreted(conformed(value, name), alias(name).stored_type())));
}

void Scope::depend_on_layout(const std::string& name) {
  sizes_.record_stride_checks();
  const InputNames& inputs = alias(name).layout_inputs();
  shared_.strided_inputs.insert(inputs.begin(), inputs.end());
}

/// Many operators lay out their results like an operand. Any of them may, for all that the export says.
InputNames Scope::layout_inputs_of(const FxNode& node) {
  InputNames inputs;
  for (const std::string& name : tensor_operands(node))
    if (const auto found = tensors_.find(name); found != tensors_.end())
      inputs.insert(found->second.layout_inputs().begin(), found->second.layout_inputs().end());
  return inputs;
}

Operand Scope::operand(const Argument& argument) {
  if (const auto* tensor = argument.as<TensorName>()) return read(tensor->name);
  if (const auto* real = argument.as<double>()) return *real;
  if (const auto* integer = argument.as<int64_t>()) return *integer;
  if (const auto* truth = argument.as<bool>()) return *truth;
  const auto* formula = argument.as<Formula>();
  if (!formula) ops::refuse("expected a tensor or a number");
  if (formula->kind == Formula::Kind::real) return sizes_.real(parse_expression(formula->text)).value;
  const Operand size = sizes_.dim(argument);
  return formula->kind == Formula::Kind::boolean ? Operand(size != 0) : size;
}

const TensorMeta& Scope::meta(const std::string& name) const {
  const auto found = graph_.tensors.find(name);
  if (found == graph_.tensors.end()) ops::refuse("tensor '{}' has no type", name);
  return found->second;
}

}  // namespace kiln::torch
