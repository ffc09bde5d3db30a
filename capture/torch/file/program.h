// What torch.export.save wrote, as plain structs. torch/_export/serde/schema.py defines the format.
#pragma once

#include <complex>
#include <optional>
#include <variant>

#include "kiln/ir/data/array.h"

namespace kiln::torch {

struct FxGraph;

struct TensorName {
  std::string name;
};

/// A number that follows from the sizes of the inputs, as sympy prints it.
struct Formula {
  enum class Kind : uint8_t { boolean, integer, real };
  Kind kind;
  std::string text;
};

/// An argument that means nothing to Kiln, such as a device.
struct Opaque {
  std::string kind;
};

struct Argument {
  using None = std::monostate;
  using List = std::vector<Argument>;
  using Subgraph = std::shared_ptr<const FxGraph>;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&value);
  }

  std::variant<None, bool, int64_t, double, std::complex<double>, std::string, DType, TensorName, Formula,
               List, Subgraph, Opaque>
      value;
};

/// A tensor's type, and where PyTorch had it in its storage. Each number is an int64_t or a Formula.
/// A complex tensor is described as the real one that has its parts along one more axis.
struct TensorMeta {
  DType dtype;
  Argument::List sizes;
  Argument::List strides;
  Argument offset;
  bool is_complex = false;
};

struct FxNode {
  std::string target;  // aten.add.Tensor
  std::string source;  // the module's path and the node's name
  /// Those at their defaults are left out.
  std::vector<std::pair<std::string, Argument>> arguments;
  Argument::List results;
  bool is_complex = false;  // among its arguments or results
  /// Its stack trace shows it inside the forward of an autograd.Function.
  bool is_in_custom_function = false;
};

struct FxGraph {
  Argument::List inputs;
  std::vector<FxNode> nodes;
  Argument::List outputs;
  std::map<std::string, TensorMeta> tensors;

  bool is_complex(const Argument& argument) const {
    const auto* tensor = argument.as<TensorName>();
    return tensor && tensors.contains(tensor->name) && tensors.at(tensor->name).is_complex;
  }
};

/// A parameter, a buffer or a constant tensor.
struct Weight {
  std::string path;    // layer1.conv.weight
  std::string member;  // tied weights have the same one
  Array storage;       // flat
  TensorMeta meta;
  bool is_parameter = false;
  bool requires_gradient = false;
};

struct Output {
  /// For a result, where it is in the structure that the model returns; empty if that has no names.
  std::string name;
  /// The graph input that takes this value at the end, if it is not a result.
  std::optional<std::string> overwrites;
};

/// How the model's caller names one of the graph's inputs: an argument, and then keys or positions within it.
/// A key that the archive does not keep, such as a named tuple's, is absent.
using InputPath = std::vector<std::optional<std::string>>;

struct Program {
  FxGraph graph;
  /// By the names of their graph inputs. The other tensors among those are the caller's.
  std::map<std::string, Weight> weights;
  /// One for each of the graph's outputs.
  std::vector<Output> outputs;
  std::map<std::string, Bounds> ranges;
  /// What tracing assumed about the sizes of the inputs, in Python.
  std::vector<std::string> guards;
  /// The inputs that are no weights, in order: the graph's name for each, if it is a tensor, and the
  /// caller's.
  std::vector<std::pair<std::string, InputPath>> input_paths;
};

/// The items of any lists among `arguments` in place of those lists.
Argument::List flattened(const Argument::List& arguments);

/// The names of the tensors among a node's arguments.
std::vector<std::string> tensor_operands(const FxNode& node);

Program read_program(const std::string& path);

}  // namespace kiln::torch
