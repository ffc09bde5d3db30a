// Writes and reads the chunks of rounded numbers that meet weights in blocks.
#pragma once

#include "kiln/codegen/body/expressions.h"
#include "kiln/ir/primitives/row_packing.h"

namespace kiln::emit {

/// Computes and stores one chunk of a row, in the kernel of a `pack_rows` or a `round_blocks`.
void round_chunk(const Expressions& kernel, Expr row, Expr number);

/// As f32, `count` of a chunk's numbers from a multiple of `count` on. That is at least four.
Expr load_rounded(Pointer start, const RowChunk& chunk, Expr first, int count);

}  // namespace kiln::emit
