// Arithmetic, comparisons and logic. Operands broadcast, and meet in a common element type.
#pragma once

#include "kiln/capture/tensor.h"

namespace kiln::ops {

/// Floats become integers by truncating and saturating. Integers wrap. Not zero is true.
Tensor cast(const Operand& x, DType dtype);
/// The same bits as another element type of the same size.
Tensor bitcast(const Operand& x, DType dtype);

Tensor negative(const Operand& x);
Tensor abs(const Operand& x);
Tensor sign(const Operand& x);
Tensor square(const Operand& x);
Tensor reciprocal(const Operand& x);
Tensor floor(const Operand& x);
Tensor ceil(const Operand& x);
Tensor trunc(const Operand& x);
/// Ties go to the even neighbour.
Tensor round(const Operand& x);

Tensor add(const Operand& a, const Operand& b);
Tensor subtract(const Operand& a, const Operand& b);
Tensor multiply(const Operand& a, const Operand& b);
/// Gives floats, for integers too.
Tensor divide(const Operand& a, const Operand& b);
/// These round the quotient down, and toward zero. An integer division by zero fails the run.
///@{
Tensor floor_divide(const Operand& a, const Operand& b);
Tensor trunc_divide(const Operand& a, const Operand& b);
///@}
/// Has the sign of `b`.
Tensor remainder(const Operand& a, const Operand& b);
/// Has the sign of `a`.
Tensor fmod(const Operand& a, const Operand& b);
Tensor pow(const Operand& base, const Operand& exponent);
/// These pass a NaN on.
///@{
Tensor minimum(const Operand& a, const Operand& b);
Tensor maximum(const Operand& a, const Operand& b);
Tensor clip(const Operand& x, const Operand& low, const Operand& high);
///@}

Tensor equal(const Operand& a, const Operand& b);
Tensor not_equal(const Operand& a, const Operand& b);
Tensor less(const Operand& a, const Operand& b);
Tensor less_equal(const Operand& a, const Operand& b);
Tensor greater(const Operand& a, const Operand& b);
Tensor greater_equal(const Operand& a, const Operand& b);
Tensor isnan(const Operand& x);
Tensor isinf(const Operand& x);
Tensor isfinite(const Operand& x);
Tensor where(const Operand& condition, const Operand& if_true, const Operand& if_false);
/// `x`, with `value` wherever `mask` is true. Both broadcast to `x`.
Tensor masked_fill(const Operand& x, const Operand& mask, const Operand& value);
/// 0 below zero, 1 above, and `at_zero` between.
Tensor heaviside(const Operand& x, const Operand& at_zero);

Tensor logical_not(const Operand& x);
Tensor logical_and(const Operand& a, const Operand& b);
Tensor logical_or(const Operand& a, const Operand& b);
Tensor logical_xor(const Operand& a, const Operand& b);

Tensor bitwise_not(const Operand& x);
Tensor bitwise_and(const Operand& a, const Operand& b);
Tensor bitwise_or(const Operand& a, const Operand& b);
Tensor bitwise_xor(const Operand& a, const Operand& b);
/// A shift by the width or more, or by a negative amount, shifts every bit out.
Tensor left_shift(const Operand& x, const Operand& bits);
Tensor right_shift(const Operand& x, const Operand& bits);

/// These see the sign of a zero and of a NaN too.
///@{
Tensor signbit(const Operand& x);
Tensor copysign(const Operand& magnitude, const Operand& sign);
///@}

}  // namespace kiln::ops
