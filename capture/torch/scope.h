#pragma once

#include "kiln/capture/random_keys.h"
#include "kiln/capture/tensor.h"
#include "kiln/capture/torch/aliases.h"
#include "kiln/capture/torch/sizes.h"

namespace kiln::torch {

class Call;
enum class Storage : uint8_t;

/// The tensors of one graph, as its nodes are recorded into the current capture.
class Scope {
 public:
  /// What all the graphs of a program have in common.
  struct Shared {
    RandomKeys random_keys;
    std::optional<TrainingMode> training;
    /// The program's inputs whose strides decide its results.
    InputNames strided_inputs;
  };

  Scope(const FxGraph& graph, Sizes& sizes, Shared& shared) : graph_(graph), sizes_(sizes), shared_(shared) {}

  /// Gives one of the graph's tensors a value, and storage of its own. Its strides may follow those of
  /// `inputs`.
  void define(const std::string& name, const Tensor& value, const InputNames& inputs = {});
  /// Says that a number, as the export states it, is the only element of `value`.
  void define_number(const Argument& stated, const Tensor& value);
  void run();
  /// Records a branch or a loop's body. An argument is absent where the input is a number.
  Tensors call(const FxGraph& graph, const std::vector<OptionalTensor>& arguments) const;

  Tensor read(const std::string& name);
  /// The elements at `layout` in the storage of a tensor.
  Tensor read_at(const std::string& name, const IndexMap& layout);
  void write(const std::string& name, const Tensor& value);
  void depend_on_layout(const std::string& name);
  bool was_written(const std::string& name) const { return tensors_.at(name).was_written(); }

  /// A tensor or a number.
  Operand operand(const Argument& argument);
  const TensorMeta& meta(const std::string& name) const;
  const Sizes& sizes() const { return sizes_; }
  const FxGraph& graph() const { return graph_; }
  RandomKeys& random_keys() const { return shared_.random_keys; }
  const std::optional<TrainingMode>& training() const { return shared_.training; }

 private:
  void run(const FxNode& node);
  void run_region(const FxNode& node);
  void run_gradient_rule(std::span<const FxNode> nodes);
  Tensors without_known_gradient(const FxNode& node, const Tensors& results);
  bool keeps_type(const Call& call) const;
  /// Defines a view of a tensor, or a copy where `storage` and the strides say so. Gives whether it is a
  /// view.
  bool define_view(const std::string& name, const std::string& base_name, const Tensor& value,
                   Storage storage);
  InputNames layout_inputs_of(const FxNode& node);
  void overwrite(Alias& tensor, const Tensor& value) const;
  void define_results(const FxNode& node, const Tensors& results);
  Alias& alias(const std::string& name);
  Tensor conformed(const Tensor& result, const std::string& name);

  const FxGraph& graph_;
  Sizes& sizes_;
  Shared& shared_;
  bool has_gradients_ = true;  // not so within no_grad
  InputNames node_inputs_;     // those whose strides the results of the current node may follow
  std::unordered_map<std::string, Alias> tensors_;
};

/// `x` under a shape that must be equal to its own, though perhaps not provably.
Tensor with_shape(const Tensor& x, const Shape& shape);

}  // namespace kiln::torch
