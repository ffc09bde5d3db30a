// Inline vector code for f32 and f64 functions. tests/codegen/math_test.cpp holds their error bounds.
#pragma once

#include "kiln/codegen/emit/expr.h"
#include "kiln/ir/primitives/elementwise.h"

namespace kiln::emit {

/// As the elementwise primitive does.
Expr compute(Fn fn, const Exprs& operands);

Expr exp(Expr x);
/// For softmax: `x <= 0`, accurate relative to 1, and zero where the result would be subnormal.
Expr exp_of_nonpositive(Expr x);
/// The same in f32 to within 1e-4 of each result, for weights that are then rounded to 14 bits.
Expr rough_exp_of_nonpositive(Expr x);
Expr log(Expr x);
/// For a finite `x` that is not negative.
Expr log_one_plus(Expr x);
Expr log_add_exp(Expr a, Expr b);
/// `|base| ^ exponent` as f64, with so small an error that a power which the operands' type can hold is
/// exact.
Expr power_of_magnitude(Expr base, Expr exponent);
Expr sigmoid(Expr x);
Expr tanh(Expr x);
Expr erf(Expr x);
Expr gelu(Expr x);

Expr sin(Expr x);
Expr cos(Expr x);
/// sin(pi * t), for t from -1/2 to 1/2.
Expr sine_of_half_turns(Expr t);

}  // namespace kiln::emit
