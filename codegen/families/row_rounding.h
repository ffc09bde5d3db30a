// What `round_rows` does to rows that lie in memory, for each kernel that rounds them.
#pragma once

#include "kiln/codegen/emit/control.h"
#include "kiln/ir/primitives/round_rows.h"

namespace kiln::emit {

/// Rounds `count` rows of `depth` f32, which follow one another. Several share the cost of finding their
/// steps, yet no row's result depends on another's.
void round_rows(const RoundRows& op, int64_t depth, Pointer from, Expr count, Pointer to);

/// The step that takes rows to i16, as an f32, given their sums of squares. Where those cannot tell,
/// `largest_magnitudes` is called, and gives bits.
Expr step_for_i16(const RoundRows& op, int64_t depth, Expr squares,
                  const std::function<Expr()>& largest_magnitudes);

/// As an i32, whose order is that of the numbers, with NaNs last.
inline Expr magnitude_bits(Expr numbers) { return reinterpret(numbers, DType::i32) & INT32_MAX; }

}  // namespace kiln::emit
