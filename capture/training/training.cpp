#include "kiln/capture/training/training.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "kiln/capture/autodiff/tape.h"
#include "kiln/capture/inclusion.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/training/weight_update.h"
#include "kiln/ir/analysis/phase.h"
#include "kiln/ir/primitives/gradients.h"
#include "kiln/ir/primitives/state.h"

namespace kiln {
namespace {

bool writes(const Node& node, const Variable& variable) {
  return std::ranges::any_of(node.op().effects(), [&](const Effect& effect) {
    return effect.kind != Effect::Kind::read &&
           effect.resource == Resource{Resource::Kind::variable, variable.name};
  });
}

/// The nodes of a graph that name each variable.
std::map<std::string, std::vector<const Node*>> users_of_variables(const Graph& graph) {
  std::map<std::string, std::vector<const Node*>> users;
  for (const Node* node : graph.nodes())
    for (const Effect& effect : node->op().effects())
      if (effect.resource.kind == Resource::Kind::variable) users[effect.resource.name].push_back(node);
  return users;
}

bool matches(std::string_view name, std::string_view pattern) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return name == pattern;
  if (!name.starts_with(pattern.substr(0, star))) return false;
  for (size_t rest = star; rest <= name.size(); ++rest)
    if (matches(name.substr(rest), pattern.substr(star + 1))) return true;
  return false;
}

std::set<std::string> frozen_names(const Module& model, const std::vector<std::string>& patterns) {
  std::set<std::string> names;
  for (const std::string& pattern : patterns) {
    const auto is_meant = [&](const Variable& variable) { return matches(variable.name, pattern); };
    if (std::ranges::none_of(model.variables, is_meant))
      fail("there is no parameter '{}' to freeze", pattern);
    for (const Variable& variable : model.variables | std::views::filter(is_meant))
      names.insert(variable.name);
  }
  return names;
}

/// Frozen variables that are only ever read become constants, which are packed at compile time.
Module with_constants(const Module& model, const std::set<std::string>& frozen) {
  Module module = clone(model);
  std::map<std::string, std::vector<std::pair<Graph*, const Node*>>> uses;
  for (Entry& entry : module.entries)
    for (const auto& [name, users] : users_of_variables(entry.graph))
      for (const Node* user : users) uses[name].emplace_back(&entry.graph, user);
  std::erase_if(module.variables, [&](const Variable& variable) {
    const auto is_read = [](const auto& use) { return use.second->template as<ReadVariable>() != nullptr; };
    if (!frozen.contains(variable.name) || !std::ranges::all_of(uses[variable.name], is_read)) return false;
    for (const auto& [graph, read] : uses[variable.name])
      graph->replace(read->result(), Builder(*graph, *read).constant(variable.initial));
    return true;
  });
  return module;
}

/// Makes a variable that these nodes read one more input of their graph.
void lift_to_input(Graph& graph, const Variable& variable, const std::vector<const Node*>& readers) {
  Value* input = graph.add_input(variable.initial.type());
  for (const Node* reader : readers) {
    if (!reader->as<ReadVariable>())
      fail(
          "{}: parameter '{}' is read inside {}, where it would get no gradient; read it outside, or freeze "
          "it",
          reader->source(), variable.name, reader->op().name());
    graph.replace(reader->result(), input);
  }
}

void expect_loss(const Entry& entry) {
  const Values& outputs = entry.graph.outputs();
  if (outputs.empty() || outputs[0]->type().elements() != 1 || !is_float(outputs[0]->dtype()))
    fail("expected a float of one element as the loss, got {}",
         outputs.empty() ? "nothing" : to_string(outputs[0]->type()));
}

/// A free size keeps its name.
Dim for_all(Dim each, int64_t replicas) {
  if (!each.symbol_name()) return each * replicas;
  const auto [least, most] = each.bounds();
  return Dim::symbol(*each.symbol_name(),
                     {least * replicas, most > unbounded / replicas ? unbounded : most * replicas});
}

/// The inputs of the step, and this replica's share of each.
struct Batch {
  Batch(Capture& capture, const Entry& entry, int64_t replicas) {
    for (const Value* input : entry.graph.inputs()) {
      Shape shape = input->shape();
      const bool is_shared_out = replicas > 1 && !shape.empty();
      if (is_shared_out) shape[0] = for_all(shape[0], replicas);
      whole.push_back(capture.input(entry.input_names[input->index()], input->dtype(), shape));
      own.push_back(is_shared_out ? ops::replicated_slice(whole.back(), 0, {replicas}) : whole.back());
    }
  }

  Tensors whole, own;
};

}  // namespace

Module make_training_step(const Module& trainable, const TrainingOptions& options) {
  verify(trainable);
  check(options);
  expect_loss(trainable.entries[0]);
  const std::set<std::string> frozen = frozen_names(trainable, options.frozen);
  Module model = with_constants(trainable, frozen);
  const Entry& entry = model.entries[0];

  Capture capture;
  const SourceScope named("loss");
  if (options.replicas > 1)
    ops::require_equal(ops::replica_count(), options.replicas,
                       "the step was made for another number of replicas");
  const Batch batch(capture, entry, options.replicas);
  Graph forward = fitted_to(entry.graph, batch.own);
  auto users = users_of_variables(forward);
  std::vector<Parameter> parameters;
  Tensors operands = batch.own;
  for (const Variable& variable : model.variables) {
    const SourceScope own(variable.name);
    const State state = capture.variable(variable.name, variable.initial);
    const std::vector<const Node*>& readers = users[variable.name];
    if (!is_float(variable.initial.type().dtype) || frozen.contains(variable.name) || readers.empty() ||
        std::ranges::any_of(readers, [&](const Node* node) { return writes(*node, variable); }))
      continue;
    lift_to_input(forward, variable, readers);
    parameters.push_back({variable.name, variable.initial.type(), state});
    operands.push_back(state.read());
  }

  autodiff::Tape tape(forward, operands, part(first_axes(std::ssize(operands)), std::ssize(batch.own)));
  Tensors results = tape.outputs();
  if (options.replicas > 1)
    results[0] = ops::replicated_all_reduce(results[0], ops::Collective::mean, {options.replicas});
  results[0] = ops::emit(TrainingLoss{{}, options.accumulate, WeightUpdate::counter_name}, {results[0]});

  const SourceScope backward(in_phase("loss", Phase::backward));
  const autodiff::Gradients gradients = tape.pull_back({ops::ones_like(results[0])});
  if (std::ranges::none_of(gradients, &OptionalTensor::has_value))
    fail("the loss depends on no parameter that can be trained");
  WeightUpdate update(capture, options);
  for (size_t i = parameters.size(); i-- > 0;)
    if (gradients[i]) update.record(parameters[i], *gradients[i]);

  std::vector<Output> outputs;
  outputs.reserve(results.size());
  for (const std::string& name : entry.output_names) outputs.push_back({name, results[outputs.size()]});
  capture.end_entry({entry.name, batch.whole, outputs});
  Module training = capture.finish();
  update.finish(training);
  std::ranges::move(model.entries | std::views::drop(1), std::back_inserter(training.entries));
  return training;
}

}  // namespace kiln
