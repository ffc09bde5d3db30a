// Ops that combine the elements along some axes. Those axes go, or with `keepdims` stay with size 1.
#pragma once

#include "kiln/capture/tensor.h"

namespace kiln::ops {

/// One axis, several, or by default all.
class Axes {
 public:
  Axes() = default;
  Axes(int64_t axis) : axes_(Ints{axis}) {}
  Axes(std::initializer_list<int64_t> axes) : axes_(axes) {}
  Axes(Ints axes) : axes_(std::move(axes)) {}

  /// Ascending, and counted from the start.
  Ints of(const Tensor& x) const;

 private:
  std::optional<Ints> axes_;
};

/// These widen bools and integers to 64 bits.
///@{
Tensor sum(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor prod(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor mean(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor amin(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor amax(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor all(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor any(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor logsumexp(const Operand& x, const Axes& axes = {}, bool keepdims = false);
///@}
/// The sum of squared deviations is divided by the count less `correction`.
Tensor var(const Operand& x, const Axes& axes = {}, bool keepdims = false, double correction = 0);
/// `sum(abs(x) ** order) ** (1 / order)`, with its limits at 0 and the infinities.
Tensor vector_norm(const Operand& x, double order = 2, const Axes& axes = {}, bool keepdims = false);
/// `x` over its `vector_norm`, or over `epsilon` where that is greater.
Tensor normalize(const Operand& x, double order = 2, const Axes& axes = -1, double epsilon = 1e-12);

/// The first position of the extreme, or of a NaN.
Tensor argmax(const Operand& x, int64_t axis, bool keepdims = false);
Tensor argmin(const Operand& x, int64_t axis, bool keepdims = false);

}  // namespace kiln::ops
