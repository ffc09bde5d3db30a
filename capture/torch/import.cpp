#include "kiln/capture/torch/import.h"

#include <algorithm>
#include <set>

#include "kiln/capture/capture.h"
#include "kiln/capture/import_errors.h"
#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/gradients.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/torch/operators.h"
#include "kiln/capture/torch/scope.h"
#include "kiln/ir/output_names.h"

namespace kiln::torch {
namespace {

using NameSet = std::set<std::string>;

std::vector<std::string> callers_inputs(const Program& program) {
  std::vector<std::string> names;
  for (const Argument& input : program.graph.inputs) {
    if (input.as<Formula>())
      fail("the model takes a free integer as an input; pass a tensor, or export it as a constant");
    const auto* tensor = input.as<TensorName>();
    if (!tensor || program.weights.contains(tensor->name)) continue;
    if (!program.graph.tensors.contains(tensor->name)) fail("input '{}' has no type", tensor->name);
    if (program.graph.is_complex(input))
      fail("input '{}' is complex; pass its torch.view_as_real", tensor->name);
    names.push_back(tensor->name);
  }
  return names;
}

Sizes choose_sizes(const Program& program, const std::vector<std::string>& inputs,
                   const ImportOptions& options) {
  std::map<std::string, Bounds> wanted = options.dims;
  for (const auto& [input, value] : options.constants) {
    if (std::ranges::count(inputs, input) == 0)
      fail("the model has no input '{}'; it has {}", input, quoted_names(inputs));
    for (size_t axis = 0; const int64_t size : value.shape()) wanted[axis_name(input, axis++)] = {size, size};
  }
  NameSet free;
  Sizes sizes(program, inputs, [&](const std::string& name, Bounds allowed) {
    free.insert(name);
    const Bounds bounds = wanted.contains(name) ? wanted.at(name) : allowed;
    if (bounds.min > allowed.max || bounds.max < allowed.min ||
        (bounds.max > allowed.max && bounds.max != unbounded))
      fail("dimension '{}' was exported for sizes from {}{}", name, allowed.min,
           allowed.max == unbounded ? " up" : fmt::format(" to {}", allowed.max));
    return Dim::symbol(name, {std::max(bounds.min, allowed.min), std::min(bounds.max, allowed.max)});
  });
  for (const auto& [name, bounds] : options.dims)
    if (!free.contains(name))
      fail("the model has no free dimension '{}'; it has {}", name, quoted_names(free));
  return sizes;
}

/// Export keeps no trace of `if size == 1`. A batch of one seldom takes another branch, but one token often
/// does. So other axes than the first go below the export's range only where the options ask for that.
void refuse_untraced_sizes(const Sizes& sizes, const std::vector<std::string>& inputs,
                           const ImportOptions& options) {
  for (const Dim size : sizes.assumed_plural()) {
    const std::optional<std::string> name = size.symbol_name();
    const auto is_batch_of = [&](const std::string& input) {
      const Shape& shape = sizes.input_shape(input);
      return !shape.empty() && shape[0] == size;
    };
    if (!name || std::ranges::any_of(inputs, is_batch_of) ||
        (options.dims.contains(*name) && options.dims.at(*name).min == 1))
      continue;
    Recording::current().graph().add_check(
        {2, Check::Relation::at_most, size,
         fmt::format("the model was traced for sizes from 2, and may take another branch at 1; compile the "
                     "module itself, or allow that size with --dim {}=1:",
                     *name),
         "torch.export"});
  }
}

Literal literal_of(const Weight& weight, const IndexMap& layout) try {
  const Strides map = Strides::of(layout);
  map.check_within(weight.storage.size());
  const TensorType type{weight.meta.dtype, layout.shape};
  if (type.elements() == 0) return Array(type.dtype, map.shape);
  if (!IndexMap{layout.shape, layout.strides, 0}.is_dense())
    return {type, [storage = weight.storage, map] { return read_strided(storage, map); }, 1};
  const auto bytes =
      weight.storage.bytes().subspan(map.offset * size_of(type.dtype), type.bytes().constant());
  return Array(type.dtype, map.shape, bytes, std::make_shared<Array>(weight.storage));
} catch (const Error& error) {
  fail("the archive lacks the elements of '{}': {}", weight.path, error.what());
}

/// One attempt at recording the program, given which of its weights it overwrites.
class Import {
 public:
  Import(const Program& program, const ImportOptions& options, const NameSet& overwritten)
      : program_(program),
        inputs_(callers_inputs(program)),
        sizes_(choose_sizes(program, inputs_, options)),
        shared_{RandomKeys(capture_, options.training), options.training, {}} {
    sizes_.record_checks();
    refuse_untraced_sizes(sizes_, inputs_, options);
    for (const std::string& input : inputs_) {
      const SourceScope named(input);
      const TensorType type{program.graph.tensors.at(input).dtype, sizes_.input_shape(input)};
      if (options.constants.contains(input))
        scope_.define(input, frozen(options.constants.at(input), type));
      else
        scope_.define(input, boundary_.inputs->emplace_back(capture_.input(input, type.dtype, type.shape)),
                      {input});
    }
    const std::optional<TrainingMode>& training = options.training;
    for (const auto& [input, weight] : program.weights) {
      const SourceScope named(weight.path);
      if (training && weight.is_parameter && weight.requires_gradient && overwritten.contains(input))
        ops::refuse(
            "a parameter that the model changes by itself cannot be trained; make it a buffer, or set it "
            "between steps");
      if (overwritten.contains(input))
        scope_.define(input, states_.emplace(input, variable(weight)).first->second.read());
      else if (training && ((weight.is_parameter && is_float(weight.meta.dtype)) ||
                            training->variables.contains(weight.path)))
        scope_.define(input, parameter(weight));
      else
        scope_.define(input, ops::constant(shared_literal(weight)));
    }
    scope_.run();
    record_outputs();
  }

  NameSet overwritten_weights() const {
    NameSet names;
    for (const auto& [input, weight] : program_.weights)
      if (scope_.was_written(input)) names.insert(input);
    return names;
  }

  ImportedProgram finish() {
    for (const auto& [input, state] : states_) state.write(scope_.read(input));
    // An executable never changes its inputs, so it returns what PyTorch would leave in them.
    for (const std::string& input : inputs_)
      if (const Tensor last = scope_.read(input); scope_.was_written(input))
        boundary_.outputs->push_back({input + "_updated", last});
    capture_.end_entry(boundary_);
    return {capture_.finish(), memory_orders()};
  }

 private:
  std::map<std::string, Ints> memory_orders() const {
    std::map<std::string, Ints> orders;
    for (const std::string& input : shared_.strided_inputs) {
      const std::optional<Ints> order = memory_order(sizes_.layout(program_.graph.tensors.at(input)));
      if (!order)
        fail(
            "the model's result depends on the strides of input '{}', whose example has gaps or overlaps; "
            "export it with a contiguous one",
            input);
      orders[input] = *order;
    }
    return orders;
  }

  static Tensor frozen(const Array& value, const TensorType& declared) {
    const TensorType actual = value.type();
    const auto fits = [](Dim size, Dim expected) { return !provably_different(size, expected); };
    if (actual.dtype != declared.dtype || !std::ranges::equal(actual.shape, declared.shape, fits))
      ops::refuse("expected {}, got {}", declared, actual);
    return with_shape(ops::constant(value), declared.shape);
  }

  /// The same for weights that are tied, and for no others, however equal they are.
  std::string identity_of(const Weight& weight) const {
    const IndexMap layout = sizes_.layout(weight.meta);
    return fmt::format("{} {} {} {} {}", weight.member, weight.meta.dtype, to_string(layout.shape),
                       to_string(layout.strides), layout.offset);
  }

  /// Tied weights become one constant.
  const Literal& shared_literal(const Weight& weight) {
    return literals_.try_emplace(identity_of(weight), literal_of(weight, sizes_.layout(weight.meta)))
        .first->second;
  }

  State variable(const Weight& weight) {
    for (const auto& [input, other] : program_.weights)
      if (&other != &weight && other.member == weight.member)
        ops::refuse("it is overwritten and shares its storage with '{}', which is not supported", other.path);
    return capture_.variable(weight.path, shared_literal(weight));
  }

  /// Tied weights become one variable, under the first of their names.
  Tensor parameter(const Weight& weight) {
    const std::string identity = identity_of(weight);
    if (!parameters_.contains(identity))
      parameters_.emplace(identity, capture_.variable(weight.path, shared_literal(weight)).read());
    return weight.requires_gradient ? parameters_.at(identity) : ops::detach(parameters_.at(identity));
  }

  void record_outputs() {
    std::vector<kiln::Output>& outputs = *boundary_.outputs;
    std::vector<std::pair<std::string, Tensor>> updates;
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      const auto& [name, overwritten] = program_.outputs[i];
      const Argument& argument = program_.graph.outputs[i];
      if (argument.as<Argument::None>()) continue;
      if (!overwritten && program_.graph.is_complex(argument))
        fail("output {} is complex; return its torch.view_as_real", outputs.size());
      const Operand value = scope_.operand(argument);
      if (overwritten)
        updates.emplace_back(*overwritten, value);
      else
        outputs.push_back({name, value});
    }
    for (const auto& [input, value] : updates) scope_.write(input, value);
    for (size_t i = 0; i < outputs.size(); ++i)
      if (outputs[i].name.empty()) outputs[i].name = default_output_name(i, outputs.size());
  }

  const Program& program_;
  const std::vector<std::string> inputs_;
  Sizes sizes_;
  Capture capture_;
  SourceScope between_nodes_{"torch.export"};
  Scope::Shared shared_;
  Scope scope_{program_.graph, sizes_, shared_};
  Boundary boundary_{.inputs = Tensors(), .outputs = std::vector<kiln::Output>()};
  std::map<std::string, Literal> literals_;
  std::map<std::string, State> states_;
  std::map<std::string, Tensor> parameters_;
};

}  // namespace
}  // namespace kiln::torch

namespace kiln {

ImportedProgram import_program(const std::string& path, const ImportOptions& options) {
  const torch::Program program = torch::read_program(path);
  torch::expect_supported(program.graph);
  // Only a run shows which weights are written, since a write may go through any view.
  for (torch::NameSet overwritten;;) {
    torch::Import attempt(program, options, overwritten);
    if (attempt.overwritten_weights() == overwritten) return attempt.finish();
    overwritten = attempt.overwritten_weights();
  }
}

bool has_torch_operator(const std::string& target, bool of_complex_tensors) {
  const torch::FxNode node{
      .target = target, .results = {torch::Argument()}, .is_complex = of_complex_tensors};
  return torch::only_computes_sizes(node) || torch::find_operator(node);
}

Module import_pt2(const std::string& path, const ImportOptions& options) {
  return import_program(path, options).module;
}

}  // namespace kiln
