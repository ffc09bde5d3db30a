#pragma once

#include "kiln/capture/torch/expression.h"
#include "kiln/capture/torch/file/program.h"
#include "kiln/capture/torch/reals.h"
#include "kiln/ir/op.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln::torch {

/// `x_dim1` for axis 1 of `x`. The export does not keep the names that its author gave.
std::string axis_name(const std::string& input, size_t axis);

/// Turns the export's formulas and guards into dimensions and checks.
class Sizes {
 public:
  /// Gives the size of an input's free axis, from its name and the bounds that the export allows.
  using Choose = std::function<Dim(const std::string& name, Bounds bounds)>;

  /// `inputs` are the tensors that the caller provides.
  Sizes(const Program& program, const std::vector<std::string>& inputs, const Choose& choose);

  const Shape& input_shape(const std::string& input) const { return input_shapes_.at(input); }
  /// Adds what must hold for the traced graph to be the model to the current capture.
  void record_checks() const;
  /// The same for the stated strides to be PyTorch's: the guards that the Python package marks `for_strides`.
  void record_stride_checks();

  /// The sizes that may be 1, although the export's range for them starts at 2.
  std::vector<Dim> assumed_plural() const;

  /// Takes note of a number that depends on data. If `stated` is a new symbol, it stands for `actual` from
  /// now on.
  void learn(const Argument& stated, Dim actual);
  /// The same for a float, which is an f64 scalar.
  void learn_real(const std::string& symbol, const Tensor& actual) {
    reals_.insert_or_assign(symbol, actual);
  }

  /// An integer, or a truth as 0 or 1.
  Dim dim(const Argument& number) const;
  Dim dim(const Expression& expression) const;
  Real real(const Expression& expression) const;
  Shape shape(const Argument::List& numbers) const;
  IndexMap layout(const TensorMeta& meta) const;

 private:
  /// Python's floats, for as long as they are exact. The denominator is positive.
  struct Ratio {
    Dim numerator;
    Dim denominator = 1;
  };

  Dim bind_axis(const std::string& name, const Formula& size, const Choose& choose);
  Bounds range_of(const std::string& symbol) const;
  std::optional<std::string> find_unbound_symbol(const Expression& expression) const;
  Check check_of(const std::string& guard) const;

  /// These give nothing where Python would round.
  std::optional<Ratio> evaluate(const Expression& expression) const;
  static std::optional<Ratio> evaluate_call(const std::string& function, const std::vector<Ratio>& operands);
  /// The integer that a rounding function makes of a float that is not exact. Only the run computes it.
  Dim rounded_late(const Expression& rounding) const;
  /// A number that has the sign of `left - right`.
  Dim excess(const Expression& left, const Expression& right) const;
  /// A number that is at least 0 exactly when `expression` is true; nothing if it is no condition.
  std::optional<Dim> margin(const Expression& expression) const;
  std::optional<Dim> input_size(const Expression& expression) const;

  const Program& program_;
  std::map<std::string, Dim> symbols_;
  std::map<std::string, Shape> input_shapes_;
  std::map<std::string, Tensor> reals_;
  std::vector<Check> checks_;
  bool has_stride_checks_ = false;
  mutable std::vector<std::pair<Expression, Dim>> late_sizes_;
  mutable std::unordered_map<std::string, Dim> formulas_;  // a model repeats a few of them thousands of times
};

}  // namespace kiln::torch
