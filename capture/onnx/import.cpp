#include "kiln/capture/onnx/import.h"

#include <algorithm>
#include <set>

#include "kiln/capture/capture.h"
#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/scope.h"
#include "kiln/capture/onnx/training.h"
#include "kiln/capture/ops/creation.h"

namespace kiln::onnx {
namespace {

using NameSet = std::set<std::string>;

std::string listed(const NameSet& names) {
  std::string list;
  for (const std::string& name : names) list += fmt::format("{}'{}'", list.empty() ? "" : ", ", name);
  return names.empty() ? "none" : list;
}

/// The name of an axis of an input, unless its size is fixed.
std::optional<std::string> free_dimension(const ValueInfoProto& input, size_t axis) {
  const ValueInfoProto::Dimension& size = (*input.shape)[axis];
  if (const auto* fixed = std::get_if<int64_t>(&size); fixed && *fixed >= 0) return std::nullopt;
  const auto* name = std::get_if<std::string_view>(&size);
  // Exporters write these for any number of axes that have nothing to do with one another.
  const bool is_named =
      name && !name->empty() && *name != "?" && *name != "*" && *name != "None" && *name != "-1";
  return is_named ? std::string(*name) : fmt::format("{}_dim{}", input.name, axis);
}

void expect_known_names(const GraphProto& graph, const ImportOptions& options) {
  NameSet inputs, dimensions;
  for (const ValueInfoProto& input : graph.inputs) {
    inputs.emplace(input.name);
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis)
      if (const auto name = free_dimension(input, axis)) dimensions.insert(*name);
  }
  for (const auto& [name, bounds] : options.dims) {
    if (!dimensions.contains(name))
      fail("the model has no free dimension '{}'; it has {}", name, listed(dimensions));
    if (bounds.min < 0) fail("dimension '{}' cannot be negative", name);
  }
  for (const auto& [name, value] : options.constants)
    if (!inputs.contains(name)) fail("the model has no input '{}'; it has {}", name, listed(inputs));
}

TensorType declared_type(const ValueInfoProto& input, const ImportOptions& options) try {
  if (!input.is_tensor) fail("only tensors are supported, not sequences, maps or optionals");
  if (!input.shape)
    fail("the model does not state its rank; give it a shape in the file, whose sizes may be free");
  TensorType type{dtype_of(input.data_type), {}};
  for (size_t axis = 0; axis < input.shape->size(); ++axis) {
    const auto name = free_dimension(input, axis);
    type.shape.push_back(
        name ? Dim::symbol(*name, options.dims.contains(*name) ? options.dims.at(*name) : Bounds{})
             : std::get<int64_t>((*input.shape)[axis]));
  }
  return type;
} catch (const Error& error) {
  fail("input '{}': {}", input.name, error.what());
}

Tensor frozen(const ValueInfoProto& input, const Array& value, const ImportOptions& options) {
  const TensorType actual = value.type();
  const TensorType declared =
      input.shape ? declared_type(input, options) : TensorType{dtype_of(input.data_type), actual.shape};
  const auto fits = [](Dim size, Dim expected) { return !provably_different(size, expected); };
  if (actual.dtype != declared.dtype || !std::ranges::equal(actual.shape, declared.shape, fits))
    fail("input '{}': expected {}, got {}", input.name, declared, actual);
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

Module record(ModelFile& file, const ImportOptions& options, Capture& capture) {
  const GraphProto& graph = file.proto().graph;
  const ShapesByName defaults = initializer_shapes(graph);
  std::vector<FrozenInput> at_their_defaults;
  RandomKeys random_keys(capture, options.training);
  Scope scope(file, random_keys, options);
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
                                  ? TensorType{dtype_of(input.data_type), to_shape(defaults.at(name))}
                                  : declared_type(input, options);
      scope.define(input.name, boundary.inputs->emplace_back(capture.input(name, type.dtype, type.shape)));
    }
  }
  std::optional<TrainedInitializers> trained;
  if (options.training) trained.emplace(scope, capture);
  const Tensors outputs = scope.run(graph);
  if (trained) trained->write_statistics();
  // A graph may list a value twice. Outputs go by name, so it comes out once.
  for (size_t i = 0; i < outputs.size(); ++i)
    if (std::ranges::count(*boundary.outputs, graph.outputs[i].name, &Output::name) == 0)
      boundary.outputs->push_back({std::string(graph.outputs[i].name), outputs[i]});
  capture.end_entry(boundary);
  Module module = capture.finish();
  module.entries.front().frozen_inputs = std::move(at_their_defaults);
  return module;
}

void freeze_inputs_behind(const UnknownValue& unknown, ImportOptions& options) {
  if (unknown.arises_in_run)
    fail("{}: a rank or an axis depends on values that only a run finds out", unknown.source);
  if (unknown.inputs.empty() && unknown.dimensions.empty())
    fail("{}: a rank or an axis depends on a constant that is too large to compute, or divides by zero",
         unknown.source);
  if (unknown.inputs.empty())
    fail(
        "{}: a rank, an axis or a shape cannot be worked out while these dimensions are free: {}; fix them "
        "with --dim NAME=N",
        unknown.source, listed(unknown.dimensions));
  for (const std::string& name : unknown.inputs) {
    const auto value = options.freeze_on_demand ? options.freeze_on_demand(name) : std::nullopt;
    if (!value)
      fail("{}: input '{}' decides a rank, an axis or a shape; freeze it with --const {}=FILE.npy",
           unknown.source, name, name);
    options.constants.emplace(name, *value);
  }
}

}  // namespace
}  // namespace kiln::onnx

namespace kiln {

Module import_onnx(const std::string& path, const ImportOptions& options) {
  onnx::ModelFile file(path);
  onnx::expect_supported(file.proto());
  onnx::expect_known_names(file.proto().graph, options);
  // Each attempt but the last freezes at least one more input.
  for (ImportOptions attempt = options;;) {
    Capture capture;
    const SourceScope named(path.substr(path.rfind('/') + 1));
    try {
      return onnx::record(file, attempt, capture);
    } catch (const onnx::UnknownValue& unknown) {
      onnx::freeze_inputs_behind(unknown, attempt);
    }
  }
}

}  // namespace kiln
