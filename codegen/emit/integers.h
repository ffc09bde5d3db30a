// Instructions that work on neighbouring lanes, or on the bytes within a lane.
#pragma once

#include "kiln/codegen/emit/expr.h"

namespace kiln::emit {

/// The same bits as more or fewer lanes of another type.
Expr regroup(Expr vector, DType as);

/// Multiplies two registers and adds each pair of neighbours: u8 by i8 gives i16, and i16 by i16 gives i32.
/// The caller sees to it that no pair overflows, for CPUs differ in what they make of that.
Expr multiply_pairs(Expr a, Expr b);

/// Adds to each lane of `sums` the products of what `a` and `b` have in that lane: u8 by i8, i16 by i16, or
/// for f32 sums the bits of bf16. Only for a CPU whose `dot_products` include these.
Expr add_dot_products(Expr sums, Expr a, Expr b);

/// `table[index]` for a register of u8 indices below 16.
Expr look_up(std::span<const int8_t> table, Expr indices);

}  // namespace kiln::emit
