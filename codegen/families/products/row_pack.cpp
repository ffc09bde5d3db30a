// Rounds the rows that meet weights in blocks to chunks of integers.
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
  const RowChunk& chunk = kernel.anchor().as<PackRows>()->chunk;
  const Value* input = kernel.anchor().operand(0);
  const Dim chunks = floor_div(input->shape()[1], RowChunk::numbers);
  kernel.for_each_item([&](Expr row) {
    loop(0, chunks, [&](Expr number) {
      const Expr numbers =
          kernel.evaluate(input, {{row, number * RowChunk::numbers}, 1, {RowChunk::numbers}});
      round_chunk(splat(numbers, RowChunk::numbers), chunk,
                  kernel.output() + (row * chunks + number) * chunk.bytes());
    });
  });
}

}  // namespace kiln::emit
