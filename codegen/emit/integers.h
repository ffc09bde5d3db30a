// Instructions that work on neighbouring lanes, or on the bytes within a lane.
#pragma once

#include "kiln/codegen/emit/expr.h"
#include "kiln/target/cpu.h"

namespace kiln::emit {

/// The same bits as more or fewer lanes of another type.
Expr regroup(Expr vector, DType as);

/// Multiplies two registers and adds each pair of neighbours: u8 by i8 gives i16, and i16 by i16 gives i32.
/// The caller sees to it that no pair overflows, for CPUs differ in what they make of that.
Expr multiply_pairs(Expr a, Expr b);

/// Adds each pair of neighbours in a register of i16, to give i32.
Expr add_pairs(Expr a);
/// `multiply_pairs` for i8 by i8, where `b` is never -128. No pair can overflow.
Expr multiply_signed_pairs(Expr a, Expr b);

/// Adds to `sums` what the instruction, which must not saturate, makes of two registers. Those of bf16 hold
/// its bits.
Expr add_products(const ProductInstruction& instruction, Expr sums, Expr a, Expr b);

/// An i64 with a bit for each lane's condition.
Expr lane_bits(Expr conditions);

/// `round_even(numbers) + zero` as u8, saturated, with 0 for a NaN. Nothing where this CPU has no faster way
/// than the obvious one.
std::optional<Expr> round_to_bytes(Expr numbers, int zero);

/// The same sums, computed by now and opaque to the back end. It would otherwise put off or reorder the
/// additions of a tile, until its numbers no longer fit the registers.
Expr in_register(Expr sums);

/// `table[index]` for u8 indices within the table, whose size is a power of two from 16 to 256.
Expr look_up(std::span<const int8_t> table, Expr indices);

}  // namespace kiln::emit
