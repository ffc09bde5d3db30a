#pragma once

#include <unordered_map>

#include "kiln/capture/onnx/datum.h"
#include "kiln/capture/onnx/file/model_file.h"
#include "kiln/capture/onnx/free_axes.h"
#include "kiln/capture/onnx/half_chains.h"
#include "kiln/capture/random_keys.h"
#include "kiln/capture/trace.h"

namespace kiln::onnx {

/// The function of the model's own that a node calls, if any.
const FunctionProto* find_function(const ModelProto& model, const NodeProto& node);

/// What all scopes of one import share.
struct Importing {
  ModelFile& file;
  const ImportOptions& options;
  RandomKeys& random_keys;
  FreeAxes& free_axes;
  /// By a loop's body and the ranks that it carries. An outer loop that is traced again need not find them
  /// again.
  std::map<std::pair<const GraphProto*, Ints>, LoopTrace::Axes> varying_axes;
  int64_t nodes_in_cases = 0;
  int64_t guarded_appends = 0;
};

/// The named values of one graph or function call. It converts nodes into the current capture.
class Scope {
 public:
  using Attributes = std::map<std::string_view, const AttributeProto*>;

  explicit Scope(Importing& importing) : importing_(importing), opsets_(&importing.file.proto().opsets) {}

  Importing& importing() const { return importing_; }
  ModelFile& file() const { return importing_.file; }
  RandomKeys& random_keys() const { return importing_.random_keys; }
  HalfChains& half_chains() { return half_chains_; }
  /// Whether someone can be asked for the values of inputs.
  bool may_freeze() const { return importing_.options.freeze_on_demand != nullptr; }
  bool shares_statistics() const {
    return importing_.options.training && importing_.options.training->shares_statistics;
  }
  const Opsets& opsets() const { return *opsets_; }

  void define(std::string_view name, Datum datum) { bind(name, std::move(datum)); }
  bool defines(std::string_view name) const { return bindings_.contains(name); }
  /// False for an optional input that was left out, by the node or by the caller of its function.
  bool is_given(std::string_view name) const;
  Datum datum(std::string_view name);
  Tensor tensor(std::string_view name);
  /// The node of this scope that has given that value, if its operator is one of these of ONNX's.
  const NodeProto* producer(std::string_view name, std::initializer_list<std::string_view> op_types) const;
  /// With references to the attributes of a function's caller resolved.
  Attributes attributes_of(const NodeProto& node) const;

  /// The answers that a node gets, in turn, to what it asks by `Call::decide`.
  std::vector<bool> decisions_of(const NodeProto& node) const;
  void add_decision(const NodeProto& node, bool answer);

  void convert(const NodeProto& node);
  /// Converts a graph whose inputs are already defined here, and gives its outputs.
  Data run(const GraphProto& graph);
  /// These convert a graph that is an attribute of one of this scope's nodes, and sees this scope's values.
  Data run_nested(const GraphProto& graph, const Data& arguments);
  Data run_branch(const GraphProto& graph);
  /// An empty scope that sees this one's values.
  Scope nested();

 private:
  /// An initializer is loaded when it is first used, and stays a literal since that may be within a body.
  using Binding = std::variant<Datum, Literal, const TensorProto*, const SparseTensorProto*>;

  void bind(std::string_view name, Binding binding);
  Scope inner_scope() const;
  Datum with_tied_axes(const Datum& outer) const;
  Data call(const FunctionProto& function, const NodeProto& node, const std::string& source);

  Importing& importing_;
  const Opsets* opsets_;
  Scope* enclosing_ = nullptr;
  int depth_ = 0;
  std::string source_prefix_;
  Attributes caller_attributes_;
  std::unordered_map<std::string_view, Binding> bindings_;
  std::unordered_map<std::string_view, const NodeProto*> producers_;
  std::map<const NodeProto*, std::vector<bool>> decisions_;
  std::map<std::string, Dim> tied_axes_;  // in a branch
  HalfChains half_chains_;
};

/// The value of an initializer or of an attribute.
Datum load_constant(ModelFile& file, const TensorProto& tensor);

}  // namespace kiln::onnx
