// About how much memory a graph will take once it is fused.
#pragma once

#include <unordered_set>

#include "kiln/passes/slicing/largest_sizes.h"

namespace kiln::slicing {

/// Which values will lie in the arena: those that are not computed in passing by the kernels that use them.
class Storage {
 public:
  explicit Storage(const Graph& graph);

  bool is_stored(const Value* value) const { return stored_.contains(value); }
  /// Whether it lies outside the arena, as an output or a variable does.
  bool has_a_home(const Value* value) const { return at_home_.contains(value); }

 private:
  std::unordered_set<const Value*> stored_, at_home_;
};

/// The bytes that are live at each of a sequence of steps.
class Pressure {
 public:
  struct Tensor {
    const Value* value;
    double bytes;
  };
  struct Step {
    std::vector<const Value*> reads;
    std::vector<Tensor> makes;
    double inner_bytes = 0;  // while it runs
    bool is_stored = true;   // if not, what it reads lives as long as what it makes
  };

  void add(Step step) { steps_.push_back(std::move(step)); }
  /// `bytes_of` gives the size of the node's operands and results.
  void add(const Node& node, bool is_stored, const std::function<double(const Value*)>& bytes_of);
  /// A node that runs on whole tensors.
  void add(const Node& node, const Storage& storage, const LargestSizes& sizes);

  const std::vector<Step>& steps() const { return steps_; }
  std::vector<double> live_bytes() const;
  double peak() const;
  /// The largest first.
  std::vector<Tensor> live_at(size_t step) const;
  /// The last step at which each value is needed.
  std::unordered_map<const Value*, size_t> ends() const;

 private:
  std::vector<Step> steps_;
};

/// With a step for each of its nodes.
Pressure pressure_of(const Graph& graph, const Storage& storage, const LargestSizes& sizes);

/// Whether the node is likely to be computed by Winograd's method.
bool has_patches(const Node& node);

}  // namespace kiln::slicing
