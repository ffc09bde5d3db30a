// The part of the kernel language that only CPUs have: instructions that work on neighbouring lanes, or on
// the bytes within a lane.
#pragma once

#include "kiln/codegen/emit/control.h"
#include "kiln/target/cpu.h"

namespace kiln::emit {

const Cpu& cpu();

/// Returns `status` from the kernel, after running `report`.
void return_when(Expr condition, int status, const Block& report);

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

/// Runs `body` with the position of each bit of an i64 that is set, the lowest first.
void for_each_set_bit(Expr bits, const LoopBody& body);

/// The same sums, computed by now and opaque to the back end. It would otherwise put off or reorder the
/// additions of a tile, until its numbers no longer fit the registers.
Expr in_register(Expr sums);

}  // namespace kiln::emit
