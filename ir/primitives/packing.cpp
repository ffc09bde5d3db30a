#include "kiln/ir/primitives/packing.h"

#include <algorithm>
#include <cstring>

#include "kiln/ir/data/blocks.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln {
namespace {

/// Calls `copy(plain, packed, count)`, in bytes, for each piece that stays together.
template <class Copy>
void for_each_piece(const Array& plain, const Pack& pack, const Copy& copy) {
  const Ints& shape = plain.shape();
  const int64_t batches = product(part(shape, 0, pack.batch_rank)),
                depth = product(part(shape, pack.batch_rank, -1));
  const int64_t columns = shape.back(), width = columns / pack.groups, bytes = size_of(plain.dtype());
  const int64_t together = pack.in_words ? elements_in_word(plain.dtype()) : 1;
  const std::vector<Cell> cells = is_block(plain.dtype()) ? cells_of(plain.dtype()) : std::vector<Cell>{};
  const auto copy_row = [&](int64_t from, int64_t to, int64_t count) {
    if (cells.empty() && !pack.in_words) copy(from, to, count * bytes);
    for (int64_t column = 0; pack.in_words && column < count; ++column)
      copy(from + column * bytes, to + column * together * bytes, bytes);
    for (const Cell& cell : cells)
      for (int64_t column = 0; column < count; ++column)
        copy(from + column * bytes + cell.start, to + cell.start * panel_width + column * cell.bytes,
             cell.bytes);
  };
  int64_t packed = 0;
  for (int64_t batch = 0; batch < batches; ++batch)
    for (int64_t group = 0; group < pack.groups; ++group)
      for (int64_t first = 0; first < width; first += panel_width)
        for (int64_t row = 0; row < depth; ++row, packed += panel_width)
          copy_row(((batch * depth + row) * columns + group * width + first) * bytes,
                   (packed - row % together * (panel_width - 1)) * bytes,
                   std::min(panel_width, width - first));
}

void expect_whole_words(const TensorType& plain, int64_t batch_rank) {
  if (plain.dtype != DType::i8 && plain.dtype != DType::i16 && plain.dtype != DType::bf16)
    fail("words hold i8, i16 or bf16, got {}", plain.dtype);
  const Dim rows = plain.rank() < batch_rank + 2 ? Dim(1) : plain.shape[plain.rank() - 2];
  if (!rows.is_constant() || rows.constant() % elements_in_word(plain.dtype) != 0)
    fail("{} rows of {} are not whole words", rows, plain.dtype);
}

Array transposed(const Array& matrix) {
  const Ints& shape = matrix.shape();
  return read_strided(matrix, {{shape[1], shape[0]}, {1, shape[1]}});
}

}  // namespace

TensorType Pack::infer(Inference& in) const {
  in.expect_operands(1);
  if (batch_rank < 0 || batch_rank >= in[0].rank() || groups < 1)
    fail("the batch rank or the groups are out of range");
  const Shape& shape = in[0].shape;
  const Dim width = floor_div(shape.back(), groups);
  if (in_words) expect_whole_words(in[0], batch_rank);
  in.require_equal(width * groups, shape.back(), "the columns must divide into the groups");
  const Shape panels = joined(part(shape, 0, batch_rank), {ceil_div(width, panel_width) * groups});
  return {in[0].dtype, joined(joined(panels, part(shape, batch_rank, -1)), {panel_width})};
}

Array Pack::evaluate(const Evaluation& in) const {
  Array result = in.new_result();
  for_each_piece(in[0], *this, [&](int64_t plain, int64_t packed, int64_t count) {
    std::memcpy(result.writable_bytes() + packed, in[0].bytes().data() + plain, count);
  });
  return result;
}

TensorType Unpack::infer(Inference& in) const {
  in.expect_operands(1);
  if (batch_rank < 0 || batch_rank > in[0].rank() - 2) fail("the batch rank is out of range");
  const Shape& shape = in[0].shape;
  TensorType plain{in[0].dtype,
                   joined(joined(part(shape, 0, batch_rank), part(shape, batch_rank + 1, -1)), {columns})};
  Inference packing{{plain}, {}};
  in.require_equal(Pack{batch_rank, groups, in_words}.infer(packing).shape, shape,
                   "the panels must hold the columns");
  if (in_words) return {Widen::type_of(plain.dtype), plain.shape};
  if (!is_block(plain.dtype)) return plain;
  if (plain.rank() != 2 || batch_rank != 0 || groups != 1) fail("expected one matrix of blocks");
  return {DType::f32, {plain.shape[0] * block_format(plain.dtype).numbers, columns}};
}

Array Unpack::evaluate(const Evaluation& in) const {
  const bool has_blocks = is_block(in[0].dtype());
  Array result(in[0].dtype(), has_blocks ? Ints{in[0].shape()[1], in.value_of(columns)} : in.result_shape());
  for_each_piece(result, {batch_rank, groups, in_words}, [&](int64_t plain, int64_t packed, int64_t count) {
    std::memcpy(result.writable_bytes() + plain, in[0].bytes().data() + packed, count);
  });
  return has_blocks ? transposed(dequantize(transposed(result))) : in_words ? Widen::apply(result) : result;
}

std::vector<Cell> cells_of(DType format) {
  const BlockFormat& layout = block_format(format);
  const auto holds_codes = [&](int byte) {
    return std::ranges::any_of(layout.codes.fields(), [&](const BitField& field) {
      return byte >= field.start && byte < field.start + layout.numbers * field.bits / 8;
    });
  };
  std::vector<Cell> cells;
  for (int byte = 0; byte < layout.bytes; byte += cells.back().bytes)
    cells.push_back({byte, byte == layout.d || byte == layout.m ? static_cast<int>(size_of(layout.scale_type))
                           : holds_codes(byte)                  ? 4
                                                                : 1});
  return cells;
}

}  // namespace kiln
