// Register tiles and cache blocks for the kernels that are bound by multiply-adds.

#include <algorithm>
#include <numeric>

#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/schedule.h"

namespace kiln {
namespace {

/// Splits `count` into the fewest blocks of at most `most`, all about equal.
struct Blocks {
  Blocks(Dim count, int64_t most)
      : number(ceil_div(count, std::max<int64_t>(most, 1))), size(ceil_div(count, max(number, 1))) {}
  Dim number, size;
};

/// Lanes across queries would be mostly idle here.
std::optional<FewQueriesSchedule> schedule_few_queries(const Node& attention, const Cpu& cpu) {
  constexpr int64_t most_queries = 8, widest_head = 512, block_keys = 64;
  const int lanes = cpu.lanes(DType::f32);
  const Dim count = part(attention.result()->shape(), -2).front();
  const auto has_whole_vectors = [&](const Value* operand) {
    const Dim width = operand->shape().back();
    return width.is_constant() && width != 0 && width.constant() % lanes == 0 &&
           width.constant() <= widest_head && StridedOperand(operand).map.strides.back() == 1;
  };
  if (attention.as<Attention>()->causal || attention.operands().size() != 3 ||
      compute_type(attention.result()->dtype()) != DType::f32 || !count.is_constant() || count == 0 ||
      count.constant() > std::min<int64_t>(most_queries, lanes) ||
      !std::ranges::all_of(attention.operands(), has_whole_vectors))
    return std::nullopt;
  const auto queries = static_cast<int>(count.constant());
  int vectors = std::min((cpu.vector_registers - 2) / (queries + 1), 8);
  while (attention.result()->shape().back().constant() / lanes % vectors != 0) --vectors;
  return FewQueriesSchedule{{queries, vectors, lanes}, block_keys};
}

}  // namespace

Schedule schedule_contraction(const KernelBody& body, const Cpu& cpu) {
  const Shape& result = body.anchor->result()->shape();
  const Value* weights = body.anchor->operand(1);
  // Blocks that lie along the columns are decoded into panels in scratch, a tile of columns at a time.
  const bool decodes = !weights->made_by<Unpack>();
  const Unpack packing = decodes ? Unpack{} : *weights->made_by<Unpack>();
  ContractionSchedule s{.batches = product(part(result, 0, packing.batch_rank)),
                        .groups = packing.groups,
                        .rows = product(part(result, packing.batch_rank, -1)),
                        .depth = product(part(weights->shape(), packing.batch_rank, -1)),
                        .columns = floor_div(result.back(), packing.groups)};
  if (packing.in_words) s.depth = floor_div(s.depth, elements_in_word(weights->operand(0)->dtype()));
  const int64_t depth = std::max<int64_t>(typical_value(s.depth), 1);
  // Taking words of bf16 apart needs a mask and a temporary. With only 16 registers, spilling is cheaper.
  const bool splits_words = packing.in_words && is_float(weights->dtype()) && !cpu.dot_products().of_bf16;
  s.tile = choose_register_tile(cpu, weights->dtype(), typical_value(s.rows), depth, typical_value(s.columns),
                                splits_words && cpu.vector_registers > 16 ? 2 : 0);

  // The depth is never split, so sums stay in registers, and their order is the same on any thread.
  const int64_t line_bytes = depth * size_of(weights->dtype()), tile_bytes = line_bytes * s.tile.rows;
  const Dim row_tiles = ceil_div(s.rows, s.tile.rows), column_tiles = ceil_div(s.columns, s.tile.width());
  const bool weights_stay =
      !decodes && line_bytes * typical_value(s.columns) <= cpu.l2_bytes / 2 && typical_value(row_tiles) >= 8;
  // Narrow groups share their input's cache lines, which should last until all of them have had their turn.
  const int64_t group_bytes =
      std::max<int64_t>(typical_value(part(weights->shape(), -2).front()) * size_of(weights->dtype()), 1);
  const int64_t sharing_groups = std::clamp<int64_t>(64 / group_bytes, 1, s.groups);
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
  const int64_t lines_in_four_steps = ceil_div(4 * s.tile.width() * size_of(weights->dtype()), 64).constant();
  s.prefetches =
      weights_stay ? 0
                   : ceil_div(lines_in_four_steps, std::max<int64_t>(typical_value(rows.size), 1)).constant();
  if (decodes) {
    s.prefetches = 0;
    s.parts = 1;
    const int64_t strips = s.tile.width() / std::gcd(s.tile.width(), panel_width);
    return {s, s.row_blocks * s.column_blocks, s.depth * (strips * panel_width * size_of(DType::f32))};
  }
  // A few large blocks would leave threads idle. Parts that run one after another cost nothing extra.
  constexpr int64_t enough_items = 48;
  const Dim blocks = s.batches * s.groups * s.row_blocks * s.column_blocks;
  s.parts = std::max<int64_t>(
      std::min(enough_items / std::max<int64_t>(typical_value(blocks), 1), typical_value(rows.size) / 2), 1);
  return {s, blocks * s.parts, 0};
}

Schedule schedule_block_product(const KernelBody& body, const Cpu& cpu) {
  const Shape& result = body.anchor->result()->shape();
  const Value* input = body.anchor->operand(0);
  const RowChunk& chunk = input->made_by<UnpackRows>()->chunk;
  const Dim chunks = floor_div(input->shape()[1], RowChunk::numbers);
  // With one vector, each multiplication would need a load of its own.
  const int lanes = cpu.lanes(DType::f32), vectors = std::max<int>(panel_width / lanes, 2);
  // Beside the integer sums there are a row of weights, an input and a product. With 32 registers, the f32
  // sums fit too.
  const RegisterTile tile{std::min((cpu.vector_registers - 2) / vectors - 1, 12 / vectors), vectors, lanes};
  const int64_t tile_bytes = std::max<int64_t>(typical_value(chunks), 1) * chunk.bytes() * tile.rows;
  const Blocks rows(ceil_div(result[0], tile.rows), std::max<int64_t>(cpu.l2_bytes / 2 / tile_bytes, 6));
  const int floats = chunk.groups() * (block_format(chunk.format).m ? 2 : 1);
  const int64_t chunk_bytes =
      tile.width() * (RowChunk::numbers * chunk.bits / 8 + floats * size_of(DType::f32));
  const BlockProductSchedule s{tile, rows.size, 2, chunk_bytes};
  return {s, rows.number * ceil_div(result[1], tile.width()),
          provably_at_most(result[0], s.most_direct_rows) ? 0 : chunks * chunk_bytes};
}

Schedule schedule_decoded_product(const KernelBody& body, const Cpu& cpu) {
  const Shape& result = body.anchor->result()->shape();
  const Dim depth = body.anchor->operand(0)->shape()[1];
  const int64_t numbers = block_format(body.anchor->operand(1)->operand(0)->dtype()).numbers;
  const RegisterTile tile = choose_register_tile(cpu, DType::f32, typical_value(result[0]), numbers,
                                                 std::max(typical_value(result[1]), panel_width));
  const int64_t block_bytes = numbers * tile.width() * size_of(DType::f32);
  // Decoding a vector costs about as much as eight rows do with it.
  constexpr int64_t most_rows = 256, deepest_f32_total = 1 << 16;
  const Blocks rows(ceil_div(result[0], tile.rows), most_rows / tile.rows);
  const DecodedProductSchedule s{tile, rows.size, std::max<int64_t>(cpu.l1_bytes / 2 / block_bytes, 1),
                                 provably_at_most(depth, deepest_f32_total) ? DType::f32 : DType::f64};
  return {s, rows.number * ceil_div(result[1], tile.width()),
          s.piece_blocks * block_bytes + rows.size * (tile.rows * tile.width() * size_of(s.total_type))};
}

Schedule schedule_attention(const KernelBody& body, const Cpu& cpu) {
  const Value* queries = body.anchor->operand(0);
  const Shape& result = body.anchor->result()->shape();
  if (const auto few = schedule_few_queries(*body.anchor, cpu))
    return {*few, product(part(result, 0, -2)), 0};
  const Dim count = result[result.size() - 2], depth = queries->shape().back(), width = result.back();
  const Dim key_count = body.anchor->operand(1)->shape()[result.size() - 2];
  const int64_t keys = typical_value(key_count);
  const DType dtype = compute_type(queries->dtype());

  AttentionSchedule s{.tile =
                          choose_register_tile(cpu, dtype, typical_value(width), keys, typical_value(count))};
  // The more queries share a block of keys the better, so long as there is work for several threads.
  const bool has_many_batches =
      typical_value(product(part(result, 0, -2))) * typical_value(count) >= 16 * 256;
  const Blocks blocks(ceil_div(count, s.tile.width()), (has_many_batches ? 256 : 128) / s.tile.width());
  s.query_blocks = blocks.number;
  s.query_tiles = blocks.size;
  const int64_t most_keys = cpu.l1_bytes / 2 / (s.tile.width() * size_of(dtype));
  s.block_keys =
      Blocks(ceil_div(std::max<int64_t>(keys, 1), s.tile.rows), most_keys / s.tile.rows).size.constant() *
      s.tile.rows;
  s.has_runs = !provably_at_most(key_count, key_blocks_in_a_run * s.block_keys);
  // Queries and sums, each padded to whole vectors, then the running maximum and total. Runs need those three
  // twice.
  s.tile_scratch =
      (depth + s.tile.lanes + (width + s.tile.lanes + 2) * (s.has_runs ? 2 : 1)) * s.tile.width();
  const Dim scratch = s.query_tiles * s.tile_scratch + (s.block_keys + s.tile.rows) * s.tile.width() +
                      (depth + width) * s.block_keys;
  return {s, product(part(result, 0, -2)) * s.query_blocks, scratch * size_of(dtype)};
}

}  // namespace kiln
