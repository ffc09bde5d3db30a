// Ops that combine each element with all those before it along an axis.
#pragma once

#include "kiln/capture/tensor.h"

namespace kiln::ops {

/// These widen bools and integers to 64 bits.
///@{
Tensor cumsum(const Operand& x, int64_t axis);
Tensor cumprod(const Operand& x, int64_t axis);
///@}

/// These pass a NaN on.
///@{
Tensor cummin(const Operand& x, int64_t axis);
Tensor cummax(const Operand& x, int64_t axis);
///@}

/// `log(cumsum(exp(x)))`, without overflow.
Tensor logcumsumexp(const Operand& x, int64_t axis);

}  // namespace kiln::ops
