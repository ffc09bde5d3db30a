#include "kiln/capture/autodiff/tape.h"

#include <algorithm>
#include <ranges>

#include "kiln/capture/autodiff/rules.h"
#include "kiln/capture/capture.h"
#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/analysis/phase.h"
#include "kiln/ir/primitives/all.h"

namespace kiln::autodiff {
namespace {

Value* value_of(const Tensor& tensor) { return Recording::current().value_of(tensor); }

Tensors tensors_of(const Values& values) {
  Tensors tensors;
  for (Value* value : values) tensors.push_back(Recording::current().tensor_of(value));
  return tensors;
}

/// The operands to which a node passes gradients on.
Values differentiable_operands(const Node& node) {
  if (node.as<Detach>()) return {};
  const auto* own = node.as<WithGradient>();
  return own ? part(node.operands(), own->count, own->count + std::ssize(own->body->outputs()))
             : node.operands();
}

[[noreturn]] void refuse_gradient(const Node& node) {
  if (const auto* custom = node.as<Custom>())
    fail("{}: the custom op '{}' has no gradient; give it one with with_gradient, or detach its results",
         node.source(), custom->function);
  if (!node.op().effects().empty())
    fail("{}: {} has no gradient, and reads what was written earlier; detach what is written", node.source(),
         node.op().name());
  fail("{}: {} has no gradient", node.source(), node.op().name());
}

void apply_rule(Step& step) {
  visit_primitive(step.node().op(), [&]<class P>(const P& op) {
    if constexpr (P::has_gradient) {
      const SourceScope named(in_phase(step.node().source(), Phase::backward));
      pull_back(op, step);
    } else {
      refuse_gradient(step.node());
    }
  });
}

}  // namespace

Tape::Tape(const Graph& graph, const Tensors& operands, const Ints& wanted) {
  Recording& recording = Recording::current();
  Values arguments;
  for (const Tensor& operand : operands) arguments.push_back(value_of(operand));
  // Each gets a value of its own, since one tensor may be passed twice.
  for (const int64_t position : wanted) {
    Value*& argument = arguments[position];
    argument = recording.builder().add_unfolded(Reshape{argument->shape()}, {argument});
    wanted_.push_back(argument);
  }
  const std::list<Node*>& nodes = recording.graph().nodes();
  const int64_t earlier = std::ssize(nodes);
  outputs_ = tensors_of(copy_into(recording.graph(), graph, arguments));
  nodes_.assign(std::next(nodes.begin(), earlier), nodes.end());
  find_varying_values();
}

void Tape::find_varying_values() {
  varying_.insert(wanted_.begin(), wanted_.end());
  std::vector<Resource> written;  // with something that varies
  for (const Node* node : nodes_) {
    bool varies = std::ranges::any_of(differentiable_operands(*node),
                                      [&](const Value* operand) { return varying_.contains(operand); });
    const std::vector<Effect> effects = node->op().effects();
    for (const Effect& effect : effects)
      for (const Resource& resource : written)
        varies = varies || (effect.kind == Effect::Kind::read && resource.may_overlap(effect.resource));
    if (!varies) continue;
    for (const Effect& effect : effects)
      if (effect.kind == Effect::Kind::write) written.push_back(effect.resource);
    for (const Value* result : node->results())
      if (is_float(result->dtype())) varying_.insert(result);
  }
}

void Tape::add_gradient(const Value* value, const Tensor& gradient) {
  if (!varying_.contains(value)) return;
  const Tensor typed = spelled_as(ops::cast(gradient, value->dtype()), value->shape());
  const auto [total, is_first] = gradients_.try_emplace(value, typed);
  if (!is_first) total->second = total->second + typed;
}

Gradients Tape::pull_back(const Gradients& of_outputs, const Gradients& totals) {
  gradients_.clear();
  for (size_t i = 0; i < totals.size(); ++i)
    if (totals[i]) add_gradient(wanted_[i], *totals[i]);
  for (size_t i = 0; i < of_outputs.size(); ++i)
    if (of_outputs[i]) add_gradient(value_of(outputs_[i]), *of_outputs[i]);

  const auto has_gradient = [&](const Value* value) { return gradients_.contains(value); };
  for (const Node* node : nodes_ | std::views::reverse) {
    if (std::ranges::none_of(node->results(), has_gradient)) continue;
    Step step(*this, *node);
    apply_rule(step);
  }
  Gradients found;
  for (const Value* operand : wanted_)
    found.push_back(has_gradient(operand) ? OptionalTensor(gradients_.at(operand)) : std::nullopt);
  return found;
}

Tensor Step::operator[](size_t operand) const {
  return Recording::current().tensor_of(node_.operand(operand));
}

Tensors Step::operands() const { return tensors_of(node_.operands()); }

Tensor Step::result(size_t position) const { return Recording::current().tensor_of(node_.result(position)); }

Tensors Step::results() const { return tensors_of(node_.results()); }

Gradients Step::gradients() const {
  Gradients found;
  for (const Value* result : node_.results())
    found.push_back(tape_.gradients_.contains(result) ? OptionalTensor(tape_.gradients_.at(result))
                                                      : std::nullopt);
  return found;
}

Ints Step::wanted() const {
  Ints positions = first_axes(std::ssize(node_.operands()));
  std::erase_if(positions, [&](int64_t position) { return !wants(position); });
  return positions;
}

void Step::give(size_t operand, const Tensor& gradient) {
  tape_.add_gradient(node_.operand(operand), gradient);
}

OptionalTensor Step::take_total(size_t operand) {
  const auto entry = tape_.gradients_.extract(node_.operand(operand));
  return entry ? OptionalTensor(entry.mapped()) : std::nullopt;
}

std::span<const Node* const> Step::later_nodes() const {
  return {std::ranges::find(tape_.nodes_, &node_) + 1, tape_.nodes_.end()};
}

Tensors or_zeros(const Gradients& gradients, const Tensors& tensors) {
  Tensors dense;
  for (size_t i = 0; i < tensors.size(); ++i)
    dense.push_back(gradients[i] ? *gradients[i] : ops::zeros_like(tensors[i]));
  return dense;
}

Tensor spelled_as(const Tensor& x, const Shape& shape) {
  return x.shape() == shape ? x : ops::emit(Reshape{shape}, {x});
}

Tensors apply_graph(const Graph& graph, const std::vector<OptionalTensor>& operands,
                    const std::map<std::string, Dim>& replacements) {
  Values arguments;
  for (const OptionalTensor& operand : operands) arguments.push_back(operand ? value_of(*operand) : nullptr);
  return tensors_of(copy_into(Recording::current().graph(), graph, arguments, replacements));
}

}  // namespace kiln::autodiff
