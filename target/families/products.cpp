// Register tiles and cache blocks for matmul and convolution.

#include "kiln/ir/primitives/products.h"

#include <algorithm>

#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/families/families.h"

namespace kiln {
namespace {

/// Whether a row of one batch lies beside the same row of the next, as in Winograd's method.
bool has_interleaved_batches(const Node& anchor) {
  const IndexMap map = StridedOperand(anchor.operand(0)).map;
  return anchor.as<Matmul>() && map.shape.size() == 3 && map.strides[2] == 1 &&
         map.strides[1] == map.strides[0] * map.shape[0];
}

KernelSchedule schedule_contraction(const KernelBody& body, const ProductSizes& sizes,
                                    const ProductInstruction& instruction, const Cpu& cpu) {
  const Value* weights = body.anchor->operand(1);
  ContractionSchedule s{.sizes = sizes,
                        .instruction = instruction,
                        .steps = floor_div(sizes.depth, instruction.depth),
                        .unroll = usual_unroll,
                        .most_written_out = 24,
                        .prefetch_bytes = 2048};
  const int64_t depth = std::max<int64_t>(typical_value(s.steps), 1);
  s.tile = choose_register_tile(cpu, weights->dtype(), typical_value(sizes.rows), depth,
                                typical_value(sizes.columns), instruction.accumulates ? 0 : 1);

  // The depth is never split, so sums stay in registers, and their order is the same on any thread.
  const int64_t line_bytes = depth * size_of(weights->dtype()), tile_bytes = line_bytes * s.tile.rows;
  const Dim row_tiles = ceil_div(sizes.rows, s.tile.rows),
            column_tiles = ceil_div(sizes.columns, s.tile.width());
  // One row needs about eight vectors of sums to hide the latency of adding.
  if (body.anchor->as<Matmul>() && sizes.rows.bounds().min <= 1)
    s.one_row_tiles = static_cast<int>(
        std::clamp<int64_t>(8 / s.tile.vectors, 1, std::max<int64_t>(typical_value(column_tiles), 1)));
  const bool weights_stay =
      line_bytes * typical_value(sizes.columns) <= cpu.l2_bytes / 2 && typical_value(row_tiles) >= 8;
  // Narrow groups share their input's cache lines, which should last until all of them have had their turn.
  const int64_t group_bytes =
      std::max<int64_t>(typical_value(part(weights->shape(), -2).front()) * size_of(weights->dtype()), 1);
  const int64_t sharing_groups = std::clamp<int64_t>(cache_line_bytes / group_bytes, 1, sizes.groups);
  s.interleaves_batches =
      weights_stay && has_interleaved_batches(*body.anchor) &&
      line_bytes * typical_value(sizes.batches * ceil_div(sizes.columns, panel_width)) * panel_width <=
          cpu.l2_bytes / 2;
  // Weights that stay in L2 meet a few rows at a time, which stay in L1. Larger ones come by once for
  // each block of rows that L2 holds.
  const int64_t most_rows = weights_stay
                                ? std::min<int64_t>(cpu.l1_bytes / 3 / (tile_bytes * sharing_groups), 4)
                                : std::max<int64_t>(cpu.l2_bytes / 2 / tile_bytes, 12);
  const Blocks rows(row_tiles, most_rows);
  s.row_blocks = rows.number;
  s.block_rows = rows.size;
  s.column_blocks = weights_stay ? 1 : column_tiles;
  s.block_columns = weights_stay ? column_tiles : 1;
  const int64_t lines_in_a_trip =
      ceil_div(s.unroll * s.tile.width() * size_of(weights->dtype()), cache_line_bytes).constant();
  s.prefetches =
      weights_stay ? 0 : ceil_div(lines_in_a_trip, std::max<int64_t>(typical_value(rows.size), 1)).constant();
  // A few large blocks would leave threads idle. Parts that run one after another cost nothing extra.
  constexpr int64_t enough_items = 48;
  const Dim blocks = sizes.batches * sizes.groups * s.row_blocks * s.column_blocks;
  s.parts = std::max<int64_t>(
      std::min(enough_items / std::max<int64_t>(typical_value(blocks), 1), typical_value(rows.size) / 2), 1);
  return {s, blocks * s.parts, 0};
}

/// The instruction that takes both operands of a product as they are stored, if that is the fastest.
std::optional<ProductInstruction> instruction_in_place(const Node& anchor, const ProductSizes& sizes,
                                                       const Cpu& cpu) {
  const Value* weights = anchor.operand(1);
  const Unpack* packing = weights->made_by<Unpack>();
  if (!packing || is_half(weights->dtype())) return std::nullopt;
  if (!packing->in_words) return ProductInstruction::plain(weights->dtype());
  const DType stored = weights->operand(0)->dtype();
  const bool has_matrices = cpu.products.front().rows > 1 && stored == DType::i8;
  const auto instruction = cpu.product_of(StridedOperand(anchor.operand(0)).base->dtype(), stored);
  if (!instruction || instruction->depth != elements_in_word(stored)) return std::nullopt;
  return has_matrices && !provably_at_most(sizes.rows, 1) ? std::nullopt : instruction;
}

KernelSchedule schedule_product(const KernelBody& body, const Cpu& cpu) {
  const Shape& result = body.anchor->result()->shape();
  const Value *weights = body.anchor->operand(1), *panels = unpacked_leaf(weights);
  // Only blocks that lie along the columns are not packed.
  const Unpack packing = panels ? *panels->made_by<Unpack>() : Unpack{};
  const ProductSizes sizes{.batches = product(part(result, 0, packing.batch_rank)),
                           .groups = packing.groups,
                           .rows = product(part(result, packing.batch_rank, -1)),
                           .depth = product(part(weights->shape(), packing.batch_rank, -1)),
                           .columns = floor_div(result.back(), packing.groups)};
  const auto instruction = instruction_in_place(*body.anchor, sizes, cpu);
  return instruction ? schedule_contraction(body, sizes, *instruction, cpu)
                     : schedule_staged_product(body, sizes, cpu);
}

KernelSchedule schedule_block_product(const KernelBody& body, const Cpu& cpu) {
  const Shape& result = body.anchor->result()->shape();
  const Value* input = body.anchor->operand(0);
  const RowChunk& chunk = input->made_by<UnpackRows>()->chunk;
  const Dim chunks = floor_div(input->shape()[1], RowChunk::numbers);
  // With one vector, each multiplication would need a load of its own.
  const int lanes = cpu.lanes(DType::f32), vectors = std::max<int>(panel_width / lanes, 2);
  // Beside the integer sums there are a row of weights, an input and a product. With 32 registers, the f32
  // sums fit too.
  const BlockFormat& format = block_format(chunk.format);
  const auto unsigned_product =
      chunk.bits == 8 ? cpu.product_of(DType::u8, DType::i8) : cpu.product_of(DType::i16, DType::i16);
  const bool has_dot_product =
      unsigned_product && unsigned_product->accumulates && unsigned_product->depth > 1;
  const auto dot_product = has_dot_product   ? unsigned_product
                           : chunk.bits == 8 ? cpu.product_of(DType::i8, DType::i8)
                                             : std::nullopt;
  // Unsigned codes of a whole byte would saturate a pair, and are no i8.
  const bool has_signed_codes =
      chunk.bits == 8 && !has_dot_product && (format.codes.bits() == 8 || !format.levels.empty());
  const int rows_in_tile = has_signed_codes && !dot_product ? (cpu.vector_registers - 4) / vectors - 2
                                                            : (cpu.vector_registers - 2) / vectors - 1;
  const RegisterTile tile{std::clamp(rows_in_tile, 2, 12 / vectors), vectors, lanes};
  const int64_t tile_bytes = std::max<int64_t>(typical_value(chunks), 1) * chunk.bytes() * tile.rows;
  const Blocks rows(ceil_div(result[0], tile.rows), std::max<int64_t>(cpu.l2_bytes / 2 / tile_bytes, 6));
  const int floats = chunk.groups() * (format.m ? 2 : 1);
  const int64_t chunk_bytes =
      tile.width() * (RowChunk::numbers * chunk.bits / 8 + floats * size_of(DType::f32));
  const BlockProductSchedule s{.dot_product = dot_product,
                               .has_signed_codes = has_signed_codes,
                               .tile = tile,
                               .block_rows = rows.size,
                               .most_direct_rows = 2,
                               .chunk_bytes = chunk_bytes,
                               // The CPU's own prefetcher stops at each page's end.
                               .prefetch_bytes = 4096,
                               // Written out in full, a tile's dot products get reordered until they spill.
                               .trips_in_a_run = dot_product ? 2 : 1};
  return {s, rows.number * ceil_div(result[1], tile.width()),
          provably_at_most(result[0], s.most_direct_rows) ? 0 : chunks * chunk_bytes};
}

KernelSchedule schedule_decoded_product(const KernelBody& body, const Cpu& cpu) {
  const Shape& result = body.anchor->result()->shape();
  const Dim depth = body.anchor->operand(0)->shape()[1];
  const int64_t numbers = block_format(body.anchor->operand(1)->operand(0)->dtype()).numbers;
  const RegisterTile tile = choose_register_tile(cpu, DType::f32, typical_value(result[0]), numbers,
                                                 std::max(typical_value(result[1]), panel_width));
  const int64_t block_bytes = numbers * tile.width() * size_of(DType::f32);
  // Decoding a vector costs about as much as eight rows do with it.
  constexpr int64_t most_rows = 256, deepest_f32_total = 1 << 16;
  const Blocks rows(ceil_div(result[0], tile.rows), most_rows / tile.rows);
  const int64_t piece_blocks = std::max<int64_t>(cpu.l1_bytes / 2 / block_bytes, 1);
  const DecodedProductSchedule s{
      .tile = tile,
      .block_rows = rows.size,
      .piece_blocks = piece_blocks,
      .total_type = provably_at_most(depth, deepest_f32_total) ? DType::f32 : DType::f64,
      .unroll = usual_unroll,
      .prefetch_blocks = 2 * piece_blocks};
  return {s, rows.number * ceil_div(result[1], tile.width()),
          s.piece_blocks * block_bytes + rows.size * (tile.rows * tile.width() * size_of(s.total_type))};
}

void expect_matching_layouts(const Node& anchor) {
  const Value *input = anchor.operand(0), *weights = anchor.operands().back();
  const Unpack* packing = weights->made_by<Unpack>();
  const DType stored = (packing ? weights->operand(0) : weights)->dtype();
  const UnpackRows* rows = input->made_by<UnpackRows>();
  const bool is_widened = input->made_by<Widen>() != nullptr;
  if (is_widened && input->operand(0)->dtype() != (stored == DType::i8 ? DType::u8 : stored))
    refuse_packing(anchor);
  const bool has_words = packing && packing->in_words;
  if ((rows && rows->chunk.format != stored) ||
      (is_widened ? !has_words : has_words && stored != DType::bf16))
    refuse_packing(anchor);
}

bool has_rounded_rows(const Node& anchor) { return anchor.operand(0)->made_by<UnpackRows>(); }

bool has_panels_of_blocks(const Node& anchor) {
  const Value* weights = anchor.operand(1);
  return weights->made_by<Unpack>() && is_block(weights->operand(0)->dtype());
}

}  // namespace

template <>
KernelSchedule schedule_anchor(const Matmul& /*op*/, const KernelBody& body, const Cpu& cpu) {
  expect_matching_layouts(*body.anchor);
  if (has_rounded_rows(*body.anchor)) return schedule_block_product(body, cpu);
  if (has_panels_of_blocks(*body.anchor)) return schedule_decoded_product(body, cpu);
  return schedule_product(body, cpu);
}

template <>
KernelSchedule schedule_anchor(const Conv& op, const KernelBody& body, const Cpu& cpu) {
  const Value* filter = body.anchor->operand(1);
  if (op.is_depthwise(filter->shape()) && !unpacked_leaf(filter))
    return schedule_window(op.window, body, cpu);
  expect_matching_layouts(*body.anchor);
  if (has_rounded_rows(*body.anchor) || has_panels_of_blocks(*body.anchor)) refuse_packing(*body.anchor);
  if (unpacked_leaf(filter)) return schedule_product(body, cpu);
  refuse_packing(*body.anchor);
}

}  // namespace kiln
