#include "kiln/codegen/body/row_chunks.h"

#include <bit>

#include "kiln/codegen/emit/vectors.h"
#include "kiln/support/integer_shifter.h"

namespace kiln::emit {

void round_chunk(Expr numbers, const RowChunk& chunk, Pointer destination) {
  // As integers, the bits of a NaN are the greatest, so it reaches the scale.
  const Expr most = reinterpret(reduce_lanes(reinterpret(abs(numbers), DType::i32), greater), DType::f32);
  const Expr scale = most / chunk.largest(),
             inverse = select(most < RowChunk::least_magnitude, 0, chunk.largest() / most);
  const Expr integers =
      reinterpret(numbers * inverse + integer_shifter, DType::i32) - std::bit_cast<int32_t>(integer_shifter);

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

Expr load_rounded(Pointer start, const RowChunk& chunk, Expr first, int count) {
  const Expr integers = ((start + chunk.header_bytes()).as(chunk.integers()) + first).load({count});
  std::vector<int> order(count);
  for (int i = 0; i < count; ++i) order[chunk.number_at(i)] = i;
  return convert(pick_lanes(integers, integers, order), DType::f32) * start.as(DType::f32).load();
}

}  // namespace kiln::emit
