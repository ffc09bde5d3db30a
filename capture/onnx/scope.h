#pragma once

#include <unordered_map>

#include "kiln/capture/onnx/half_chains.h"
#include "kiln/capture/onnx/model_file.h"
#include "kiln/capture/random_keys.h"

namespace kiln::onnx {

/// The node's name, or else its op type and first output.
std::string name_of(const NodeProto& node);
/// The function of the model's own that a node calls, if any.
const FunctionProto* find_function(const ModelProto& model, const NodeProto& node);

/// The named values of one graph or function call. It converts nodes into the current capture.
class Scope {
 public:
  using Attributes = std::map<std::string_view, const AttributeProto*>;

  Scope(ModelFile& file, RandomKeys& random_keys, const ImportOptions& options)
      : file_(file), random_keys_(random_keys), options_(options), opsets_(file.proto().opsets) {}

  ModelFile& file() const { return file_; }
  RandomKeys& random_keys() const { return random_keys_; }
  HalfChains& half_chains() { return half_chains_; }
  /// Whether someone can be asked for the values of inputs.
  bool may_freeze() const { return options_.freeze_on_demand != nullptr; }
  bool shares_statistics() const { return options_.training && options_.training->shares_statistics; }
  int64_t opset(std::string_view domain) const { return opsets_.at(domain); }

  void define(std::string_view name, const Tensor& tensor) { bind(name, tensor); }
  bool defines(std::string_view name) const { return bindings_.contains(name); }
  /// False for an optional input that was left out, by the node or by the caller of its function.
  bool is_given(std::string_view name) const;
  Tensor tensor(std::string_view name);
  Tensors sequence(std::string_view name) const;
  /// With references to the attributes of a function's caller resolved.
  Attributes attributes_of(const NodeProto& node) const;

  /// Converts a graph whose inputs are already defined here, and gives its outputs.
  Tensors run(const GraphProto& graph);
  /// Converts a graph that is an attribute of one of this scope's nodes, and sees this scope's values.
  Tensors run_nested(const GraphProto& graph, const Tensors& arguments);

 private:
  struct Absent {};
  /// An initializer is loaded when it is first used, and stays a literal since that may be within a body.
  using Binding =
      std::variant<Absent, Tensor, Tensors, Literal, const TensorProto*, const SparseTensorProto*>;

  void bind(std::string_view name, Binding binding);
  Scope inner_scope() const;
  void run(const NodeProto& node);
  Tensors call(const FunctionProto& function, const NodeProto& node, const std::string& source);

  ModelFile& file_;
  RandomKeys& random_keys_;
  const ImportOptions& options_;
  Opsets opsets_;
  Scope* enclosing_ = nullptr;
  int depth_ = 0;
  std::string source_prefix_;
  Attributes caller_attributes_;
  std::unordered_map<std::string_view, Binding> bindings_;
  HalfChains half_chains_;
};

}  // namespace kiln::onnx
