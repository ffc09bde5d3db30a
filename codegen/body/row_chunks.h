// Writes and reads the chunks of rounded numbers that meet weights in blocks.
#pragma once

#include "kiln/codegen/emit/memory.h"
#include "kiln/ir/primitives/row_packing.h"

namespace kiln::emit {

/// Stores a vector of `RowChunk::numbers` f32 as a chunk.
void round_chunk(Expr numbers, const RowChunk& chunk, Pointer destination);

/// As f32, `count` of a chunk's numbers from a multiple of `count` on. That is at least four.
Expr load_rounded(Pointer start, const RowChunk& chunk, Expr first, int count);

}  // namespace kiln::emit
