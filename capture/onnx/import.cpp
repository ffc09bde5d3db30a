#include "kiln/capture/onnx/import.h"

#include <algorithm>
#include <set>

#include "kiln/capture/capture.h"
#include "kiln/capture/import_errors.h"
#include "kiln/capture/onnx/description.h"
#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/scope.h"
#include "kiln/capture/onnx/training.h"
#include "kiln/capture/ops/creation.h"

namespace kiln::onnx {
namespace {

using NameSet = std::set<std::string>;

void expect_known_names(const GraphProto& graph, const ImportOptions& options) {
  NameSet inputs, dimensions;
  for (const ValueInfoProto& input : graph.inputs) {
    inputs.emplace(input.name);
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis)
      if (const auto name = free_dimension(input, axis)) dimensions.insert(*name);
  }
  for (const auto& [name, bounds] : options.dims) {
    if (!dimensions.contains(name))
      fail("the model has no free dimension '{}'; it has {}", name, quoted_names(dimensions));
    if (bounds.min < 0) fail("dimension '{}' cannot be negative", name);
  }
  for (const auto& [name, value] : options.constants)
    if (!inputs.contains(name)) fail("the model has no input '{}'; it has {}", name, quoted_names(inputs));
}

DType element_type(const ValueInfoProto& input) try {
  if (!input.is_tensor) fail("only tensors are supported, not sequences, maps or optionals");
  if (input.data_type == string_type)
    fail("strings are not supported as inputs; encode them as numbers first");
  return dtype_of(input.data_type);
} catch (const Error& error) {
  fail("input '{}': {}", input.name, error.what());
}

/// Refuses a type that the model, or a bound on a dimension, rules out for the input.
void expect_fitting(const ValueInfoProto& input, const TensorType& actual, const ImportOptions& options) {
  TensorType declared{element_type(input), input.shape ? Shape() : actual.shape};
  for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
    const auto name = free_dimension(input, axis);
    declared.shape.push_back(
        name ? Dim::symbol(*name, options.dims.contains(*name) ? options.dims.at(*name) : Bounds{})
             : std::get<int64_t>((*input.shape)[axis]));
  }
  const auto fits = [](Dim size, Dim expected) { return !provably_different(size, expected); };
  if (actual.dtype != declared.dtype || !std::ranges::equal(actual.shape, declared.shape, fits))
    fail("input '{}': expected {}, got {}", input.name, declared, actual);
}

TensorType input_type(const ValueInfoProto& input, const ImportOptions& options, FreeAxes& free_axes) {
  const std::string name(input.name);
  TensorType type{element_type(input), {}};
  if (options.shapes.contains(name)) {
    type.shape = to_shape(options.shapes.at(name));
    expect_fitting(input, type, options);
    return type;
  }
  const auto example = !input.shape && options.shape_on_demand ? options.shape_on_demand(name) : std::nullopt;
  if (!input.shape && !example)
    throw NeedsInputs(fmt::format(
        "input '{}': the model does not state its rank; give it a shape in the file, whose sizes may be free",
        name));
  for (size_t axis = 0; axis < (input.shape ? input.shape->size() : example->size()); ++axis) {
    const auto dimension = free_dimension(input, axis);
    type.shape.push_back(dimension ? free_axes.next_symbol(*dimension)
                                   : std::get<int64_t>((*input.shape)[axis]));
  }
  return type;
}

Tensor frozen(const ValueInfoProto& input, const Array& value, const ImportOptions& options) {
  expect_fitting(input, value.type(), options);
  const SourceScope named{std::string(input.name)};
  return ops::constant(value);
}

using ShapesByName = std::map<std::string_view, Ints>;

ShapesByName initializer_shapes(const GraphProto& graph) {
  ShapesByName shapes;
  for (const TensorProto& dense : graph.initializers) shapes[dense.name] = dense.dims;
  for (const SparseTensorProto& sparse : graph.sparse_initializers) shapes[sparse.values.name] = sparse.dims;
  return shapes;
}

bool stays_an_input(const std::string& name, const ImportOptions& options) {
  return options.kept_inputs.contains(name) || (options.is_given && options.is_given(name));
}

/// A list comes out item by item, and a sequence of free length stacked.
std::vector<Output> outputs_for(const std::string& name, const Datum& datum, Metadata& metadata) {
  if (const auto* tensor = std::get_if<Tensor>(&datum)) return {{name, *tensor}};
  if (const auto* labelled = std::get_if<Labelled>(&datum)) {
    describe_labels(name, *labelled->labels, metadata);
    return {{name, labelled->tensor}};
  }
  const auto* sequence = std::get_if<Sequence>(&datum);
  if (sequence == nullptr) fail("output '{}': an optional that holds nothing is not supported", name);
  if (const Tensors* items = sequence->list()) {
    describe_sequence(name, items->size(), metadata);
    std::vector<Output> outputs;
    for (const Tensor& item : *items) outputs.push_back({fmt::format("{}[{}]", name, outputs.size()), item});
    return outputs;
  }
  if (!sequence->layout().ragged_axes.empty())
    fail(
        "output '{}': the items of a sequence of free length must have one shape; join them with "
        "ConcatFromSequence",
        name);
  describe_sequence(name, std::nullopt, metadata);
  return {{name, sequence->stacked(0)}};
}

Module record(ModelFile& file, const ImportOptions& options, FreeAxes& free_axes) {
  Capture capture;
  const SourceScope named(file.name());
  const GraphProto& graph = file.proto().graph;
  const ShapesByName defaults = initializer_shapes(graph);
  std::vector<FrozenInput> at_their_defaults;
  RandomKeys random_keys(capture, options.training);
  Importing importing{file, options, random_keys, free_axes};
  Scope scope(importing);
  Boundary boundary{.inputs = Tensors(), .outputs = std::vector<Output>()};
  for (const ValueInfoProto& input : graph.inputs) {
    const std::string name(input.name);
    const bool has_default = defaults.contains(name);
    if (options.constants.contains(name)) {
      scope.define(input.name, frozen(input, options.constants.at(name), options));
    } else if (has_default && !stays_an_input(name, options)) {
      at_their_defaults.push_back({name});
    } else {
      const TensorType type = has_default && !input.shape
                                  ? TensorType{element_type(input), to_shape(defaults.at(name))}
                                  : input_type(input, options, free_axes);
      scope.define(input.name, boundary.inputs->emplace_back(capture.input(name, type.dtype, type.shape)));
    }
  }
  std::optional<TrainedInitializers> trained;
  if (options.training) trained.emplace(scope, capture);
  const Data outputs = scope.run(graph);
  if (trained) trained->write_statistics();
  free_axes.observe(Recording::current().graph());

  Metadata metadata = describe(file.proto());
  // A graph may list a value twice. Outputs go by name, so it comes out once.
  NameSet seen;
  for (size_t i = 0; i < outputs.size(); ++i)
    if (const std::string name(graph.outputs[i].name); seen.insert(name).second)
      for (Output& output : outputs_for(name, outputs[i], metadata))
        boundary.outputs->push_back(std::move(output));
  capture.end_entry(boundary);
  Module module = capture.finish();
  module.entries.front().frozen_inputs = std::move(at_their_defaults);
  module.metadata = std::move(metadata);
  return module;
}

Module record_with_ties(ModelFile& file, const ImportOptions& options) {
  FreeAxes free_axes(options.dims);
  try {
    Module untied = record(file, options, free_axes);
    return free_axes.apply_ties() ? record(file, options, free_axes) : std::move(untied);
  } catch (const Error&) {
    if (!free_axes.trust_names()) throw;
  } catch (const UnknownValue&) {
    if (!free_axes.trust_names()) throw;
  }
  return record(file, options, free_axes);
}

/// Fixes the shapes of the inputs that have one of these dimensions, or of all that have a free one.
bool fix_shapes(const GraphProto& graph, const NameSet* dimensions, ImportOptions& options) {
  bool has_fixed = false;
  for (const ValueInfoProto& input : graph.inputs) {
    const std::string name(input.name);
    const auto shape = options.shape_on_demand && !options.shapes.contains(name)
                           ? options.shape_on_demand(name)
                           : std::nullopt;
    if (!shape || (input.shape && input.shape->size() != shape->size())) continue;
    for (size_t axis = 0; axis < shape->size(); ++axis) {
      const auto dimension = free_dimension(input, axis);
      if (!dimension || options.dims.contains(*dimension)) continue;
      if (dimensions == nullptr)
        has_fixed |= options.shapes.emplace(name, *shape).second;
      else if (dimensions->contains(*dimension))
        has_fixed |= options.dims.emplace(*dimension, Bounds{(*shape)[axis], (*shape)[axis]}).second;
    }
  }
  return has_fixed;
}

void fix_what_decides(const UnknownValue& unknown, const GraphProto& graph, ImportOptions& options) {
  if (unknown.arises_in_run)
    fail("{}: a rank or an axis depends on values that only a run finds out", unknown.source);
  if (unknown.inputs.empty() && unknown.dimensions.empty())
    fail("{}: a rank or an axis depends on a constant that is too large to compute, or divides by zero",
         unknown.source);
  if (unknown.inputs.empty() && !fix_shapes(graph, &unknown.dimensions, options))
    throw NeedsInputs(fmt::format(
        "{}: a rank, an axis or a shape cannot be worked out while these dimensions are free: {}; fix them "
        "with --dim NAME=N",
        unknown.source, quoted_names(unknown.dimensions)));
  for (const std::string& name : unknown.inputs) {
    const auto value = options.freeze_on_demand ? options.freeze_on_demand(name) : std::nullopt;
    if (!value)
      throw NeedsInputs(
          fmt::format("{}: input '{}' decides a rank, an axis or a shape; freeze it with --const {}=FILE.npy",
                      unknown.source, name, name));
    options.constants.emplace(name, *value);
  }
}

Module import_model(ModelFile& file, ImportOptions options) {
  const GraphProto& graph = file.proto().graph;
  expect_supported(file.proto());
  expect_known_names(graph, options);
  // Each attempt but the last fixes at least one more input or dimension.
  for (;;) {
    try {
      return record_with_ties(file, options);
    } catch (const UnknownValue& unknown) {
      fix_what_decides(unknown, graph, options);
    } catch (const Error&) {
      if (!fix_shapes(graph, nullptr, options)) throw;
    }
  }
}

}  // namespace
}  // namespace kiln::onnx

namespace kiln {

Module import_onnx(const std::string& path, const ImportOptions& options) {
  onnx::ModelFile file(path);
  return onnx::import_model(file, options);
}

Module import_onnx(std::shared_ptr<const std::string> model, const std::string& path,
                   const ImportOptions& options) {
  onnx::ModelFile file(std::move(model), path);
  return onnx::import_model(file, options);
}

Metadata describe_onnx(std::shared_ptr<const std::string> model, const std::string& path) {
  return onnx::describe(onnx::ModelFile(std::move(model), path).proto());
}

}  // namespace kiln
