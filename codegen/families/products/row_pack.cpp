// Rounds rows to chunks of integers: those that meet weights in blocks, and those of a cache in q8_0.
//
//   for each chunk of the item's row:
//     scale = its largest magnitude / the largest integer
//     store the scale, a correction for each group, and round(numbers / scale)

#include "kiln/codegen/body/row_chunks.h"
#include "kiln/codegen/families/kernel.h"
#include "kiln/ir/primitives/row_packing.h"

namespace kiln::emit {

template <>
void emit_family(Kernel& kernel, const RowPackSchedule& /*schedule*/) {
  const Dim chunks = floor_div(kernel.anchor().operand(0)->shape()[1], RowChunk::numbers);
  kernel.for_each_item(
      [&](Expr row) { loop(0, chunks, [&](Expr number) { round_chunk(kernel, row, number); }); });
}

}  // namespace kiln::emit
