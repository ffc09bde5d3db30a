#include "kiln/ir/primitives/round_blocks.h"

#include <algorithm>
#include <cstring>

#include "kiln/ir/data/blocks.h"
#include "kiln/ir/primitives/row_packing.h"

namespace kiln {

TensorType RoundBlocks::infer(Inference& in) const {
  in.expect_operands(1);
  if (in[0].dtype != DType::f32 || in[0].rank() != 2 || !fits_blocks(in[0].shape, format))
    fail("expected a matrix of f32 whose rows are whole blocks of {}", format);
  return {format, {in[0].shape[0], floor_div(in[0].shape[1], RowChunk::numbers)}};
}

/// A block is a chunk of `pack_rows`, with a shorter scale and no correction.
Array RoundBlocks::evaluate(const Evaluation& in) const {
  const RowChunk chunk{8, format};
  const int64_t count = in[0].size() / RowChunk::numbers;
  const Array chunks = PackRows{chunk}.evaluate(
      {{in[0].reshaped({count, RowChunk::numbers})}, {{DType::u8, {count, chunk.bytes()}}}, in.environment});
  Array blocks = in.new_result();
  std::byte* next = blocks.writable_bytes();
  for (int64_t i = 0; i < count; ++i) {
    const auto bytes = chunks.bytes().subspan(i * chunk.bytes(), chunk.bytes());
    float scale = 0;
    std::memcpy(&scale, bytes.data(), sizeof scale);
    const Array half = Array::of(DType::f16, {}, std::vector<double>{scale});
    next = std::ranges::copy(bytes.last(RowChunk::numbers), std::ranges::copy(half.bytes(), next).out).out;
  }
  return blocks;
}

}  // namespace kiln
