#include "kiln/codegen/body/row_chunks.h"

#include <bit>

#include "kiln/codegen/emit/vectors.h"
#include "kiln/ir/primitives/round_blocks.h"
#include "kiln/support/integer_shifter.h"

namespace kiln::emit {

void round_chunk(const Expressions& kernel, Expr row, Expr number) {
  const auto* packing = kernel.anchor().as<PackRows>();
  const RowChunk chunk = packing ? packing->chunk : RowChunk{8, RoundBlocks::format};
  const Value* input = kernel.anchor().operand(0);
  const Expr numbers = splat(
      kernel.evaluate(input, {{row, number * RowChunk::numbers}, 1, {RowChunk::numbers}}), RowChunk::numbers);
  const Expr position = row * floor_div(input->shape()[1], RowChunk::numbers) + number;
  // As integers, the bits of a NaN are the greatest, so it reaches the scale.
  const Expr most = reinterpret(reduce_lanes(reinterpret(abs(numbers), DType::i32), greater), DType::f32);
  const Expr scale = most / chunk.largest(),
             inverse = select(most < RowChunk::least_magnitude, 0, chunk.largest() / most);
  const Expr integers =
      reinterpret(numbers * inverse + integer_shifter, DType::i32) - std::bit_cast<int32_t>(integer_shifter);

  if (!packing) {
    const Pointer block = (kernel.output() + position).as(DType::f16);
    block.store(scale);
    return (block + 1).as(DType::i8).store(convert(integers, DType::i8));
  }
  const Pointer destination = kernel.output() + position * chunk.bytes(), header = destination.as(DType::f32);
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

Expr load_rounded(Pointer start, const RowChunk& chunk, Expr first, int count) {
  const Expr integers = ((start + chunk.header_bytes()).as(chunk.integers()) + first).load({count});
  std::vector<int> order(count);
  for (int i = 0; i < count; ++i) order[chunk.number_at(i)] = i;
  return convert(pick_lanes(integers, integers, order), DType::f32) * start.as(DType::f32).load();
}

}  // namespace kiln::emit
