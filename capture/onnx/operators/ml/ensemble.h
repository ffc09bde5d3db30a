#pragma once

#include "kiln/capture/tensor.h"
#include "kiln/ir/primitives/rows.h"

namespace kiln::onnx {

/// Decision trees as ONNX has them, whichever operator holds them.
struct Ensemble {
  /// In the order in which TreeEnsemble numbers them.
  enum class Test : uint8_t { at_most, below, at_least, above, equal, unequal, member };

  /// A position among the splits, or the complement of one among the leaves.
  using Child = int64_t;

  struct Split {
    int64_t feature;
    Test test;
    std::vector<double> values;  // one, unless the test is for a member
    bool is_true_if_missing;
    Child if_true, if_false;
  };
  struct Weight {
    int64_t target;
    double value;
  };

  std::vector<Split> splits;
  std::vector<std::vector<Weight>> leaves;
  std::vector<Child> roots;
  int64_t targets = 1;

  /// From f32 or f64 [rows, features] to [rows, targets]. A target that no leaf gives a weight is 0.
  Tensor scores(const Tensor& x, Reduction reduction) const;
};

}  // namespace kiln::onnx
