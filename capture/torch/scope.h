#pragma once

#include "kiln/capture/random_keys.h"
#include "kiln/capture/tensor.h"
#include "kiln/capture/torch/aliases.h"
#include "kiln/capture/torch/sizes.h"

namespace kiln::torch {

/// The tensors of one graph, as its nodes are recorded into the current capture.
class Scope {
 public:
  Scope(const FxGraph& graph, Sizes& sizes, RandomKeys& random_keys,
        const std::optional<TrainingMode>& training)
      : graph_(graph), sizes_(sizes), random_keys_(random_keys), training_(training) {}

  /// Gives one of the graph's tensors a value, and storage of its own.
  void define(const std::string& name, const Tensor& value);
  /// Says that a number, as the export states it, is the only element of `value`.
  void define_number(const Argument& stated, const Tensor& value);
  void run();
  /// Records a branch or a loop's body. An argument is absent where the input is a number.
  Tensors call(const FxGraph& graph, const std::vector<OptionalTensor>& arguments) const;

  Tensor read(const std::string& name);
  /// The elements at `layout` in the storage of a tensor.
  Tensor read_at(const std::string& name, const IndexMap& layout);
  void write(const std::string& name, const Tensor& value);
  bool was_written(const std::string& name) const { return tensors_.at(name).was_written(); }

  /// A tensor or a number.
  Operand operand(const Argument& argument);
  const TensorMeta& meta(const std::string& name) const;
  const Sizes& sizes() const { return sizes_; }
  const FxGraph& graph() const { return graph_; }
  RandomKeys& random_keys() const { return random_keys_; }
  const std::optional<TrainingMode>& training() const { return training_; }

 private:
  void run(const FxNode& node);
  void run_region(const FxNode& node);
  void overwrite(Alias& tensor, const Tensor& value) const;
  void define_results(const FxNode& node, const Tensors& results);
  Tensor real_number(const Expression& expression) const;
  Alias& alias(const std::string& name);
  Tensor conformed(const Tensor& result, const std::string& name);

  const FxGraph& graph_;
  Sizes& sizes_;
  RandomKeys& random_keys_;
  const std::optional<TrainingMode>& training_;
  bool has_gradients_ = true;  // not so within no_grad
  std::unordered_map<std::string, Alias> tensors_;
  std::map<std::string, Tensor> reals_;  // the symbols for floats that were read from tensors
};

/// `x` under a shape that must be equal to its own, though perhaps not provably.
Tensor with_shape(const Tensor& x, const Shape& shape);

}  // namespace kiln::torch
