// Factorisations and solvers, for batches of square matrices.
#pragma once

#include "kiln/capture/tensor.h"

namespace kiln::ops {

/// The lower triangular `l` with `l * l' = a`, from the lower triangle of `a`. It has NaNs if `a` is not
/// positive definite.
Tensor cholesky(const Operand& a);
/// The matrix `x` with `a * x = b`. It reads only the lower or the upper triangle of `a`.
Tensor solve_triangular(const Operand& a, const Operand& b, bool upper = false);
/// These work by elimination with partial pivoting. A singular matrix gives infinities or NaNs in `solve`,
/// which is the matrix `x` with `a * x = b`, and in `inverse`.
///@{
Tensor det(const Operand& a);
Tensor solve(const Operand& a, const Operand& b);
Tensor inverse(const Operand& a);
///@}

}  // namespace kiln::ops
