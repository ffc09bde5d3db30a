// Rounds the rows that meet weights in blocks to chunks of integers.
//
//   for each chunk of the item's row:
//     scale = its largest magnitude / the largest integer
//     store the scale, a correction for each group, and round(numbers / scale)

#include <bit>

#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/families/kernel.h"
#include "kiln/ir/primitives/row_packing.h"

namespace kiln::emit {
namespace {

void round_chunk(Expr numbers, const RowChunk& chunk, Pointer destination) {
  // As integers, the bits of a NaN are the greatest, so it reaches the scale.
  const Expr most = reinterpret(reduce_lanes(reinterpret(abs(numbers), DType::i32), greater), DType::f32);
  const Expr scale = most / chunk.largest(),
             inverse = select(most < RowChunk::least_magnitude, 0, chunk.largest() / most);
  // Beside this number, an f32's last bits are a rounded integer.
  constexpr float shifter = 0x1.8p23;
  const Expr integers =
      reinterpret(numbers * inverse + shifter, DType::i32) - std::bit_cast<int32_t>(shifter);

  const Pointer header = destination.as(DType::f32);
  header.store(scale);
  const BlockFormat& format = block_format(chunk.format);
  for (int group = 0; group < chunk.groups(); ++group) {
    const Expr sum = reduce_lanes(some_lanes(integers, group * format.group, format.group), std::plus{});
    if (format.m)
      (header + (1 + group)).store(convert(sum, DType::f32) * scale);
    else
      (header.as(DType::i32) + (1 + group)).store(sum * -chunk.code_zero());
  }
  std::vector<int> order(RowChunk::numbers);
  for (int i = 0; i < RowChunk::numbers; ++i) order[i] = chunk.number_at(i);
  const Expr narrow = convert(integers, chunk.integers());
  (destination + chunk.header_bytes()).as(chunk.integers()).store(pick_lanes(narrow, narrow, order));
}

}  // namespace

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
