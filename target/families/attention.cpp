#include <algorithm>

#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/round_rows.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/families/families.h"

namespace kiln {
namespace {

/// This many blocks of keys are summed apart from the earlier ones, so that small terms keep their digits.
constexpr int64_t key_blocks_in_a_run = 64;

/// With no more than these, lanes across queries would be mostly idle.
constexpr int64_t most_few_queries = 8;

bool suits_few_queries(const Node& attention, const Cpu& cpu) {
  constexpr int64_t widest_head = 512;
  const int lanes = cpu.lanes(DType::f32);
  const auto has_whole_vectors = [&](const Value* operand) {
    const Dim width = operand->shape().back();
    return width.is_constant() && width != 0 && width.constant() % lanes == 0 &&
           width.constant() <= widest_head && StridedOperand(operand).map.strides.back() == 1;
  };
  return compute_type(attention.result()->dtype()) == DType::f32 &&
         std::ranges::all_of(part(attention.operands(), 0, 3), has_whole_vectors);
}

/// One that takes pairs of i16, if the attention may round and its heads are whole pairs.
std::optional<ProductInstruction> instruction_for_i16(const Node& attention, const Cpu& cpu) {
  const Dim depth = attention.operand(0)->shape().back(), width = attention.result()->shape().back();
  const auto instruction = cpu.product_of(DType::i16, DType::i16);
  const bool suits = attention.as<Attention>()->in_i16 &&
                     compute_type(attention.result()->dtype()) == DType::f32 && is_static({depth, width}) &&
                     depth != 0 && is_multiple(depth, 2) && depth.constant() <= RoundRows::longest_row &&
                     instruction->depth == 2;
  return suits ? instruction : std::nullopt;
}

/// It takes up to `most` queries, `queries` at a time.
FewQueriesSchedule schedule_few_queries(const Node& attention, int queries, int64_t most, const Cpu& cpu) {
  constexpr int64_t block_keys = 64;
  const int lanes = cpu.lanes(DType::f32);
  int vectors = std::min((cpu.vector_registers - 2) / (queries + 1), 8);
  while (attention.result()->shape().back().constant() / lanes % vectors != 0) --vectors;
  return FewQueriesSchedule{.tile = {queries, vectors, lanes},
                            .most_queries = most,
                            .block_keys = block_keys,
                            .run_keys = key_blocks_in_a_run * block_keys,
                            .prefetch_keys = block_keys};
}

}  // namespace

template <>
KernelSchedule schedule_anchor(const Attention& /*op*/, const KernelBody& body, const Cpu& cpu) {
  expect_unpacked_operands(*body.anchor);
  const Value* queries = body.anchor->operand(0);
  const Shape& result = body.anchor->result()->shape();
  const Dim count = result[result.size() - 2], depth = queries->shape().back(), width = result.back();
  const bool may_be_few = count.bounds().min <= most_few_queries && suits_few_queries(*body.anchor, cpu);
  if (may_be_few && count != 0 && provably_at_most(count, most_few_queries)) {
    const int64_t most = count.bounds().max;
    const auto together = static_cast<int>(std::clamp<int64_t>(most, 1, cpu.lanes(DType::f32)));
    return {schedule_few_queries(*body.anchor, together, most, cpu), product(part(result, 0, -2)), 0};
  }
  const Dim key_count = body.anchor->operand(1)->shape()[result.size() - 2];
  const int64_t keys = typical_value(key_count);
  const DType dtype = compute_type(queries->dtype());

  AttentionSchedule s{.instruction = instruction_for_i16(*body.anchor, cpu), .unroll = usual_unroll};
  // Pairs need a whole register.
  const int64_t columns = std::max<int64_t>(typical_value(count), s.instruction ? cpu.lanes(dtype) : 0);
  s.tile = choose_register_tile(cpu, dtype, typical_value(width), keys, columns,
                                s.instruction && !s.instruction->accumulates ? 1 : 0);
  if (may_be_few)
    s.for_few_queries = {schedule_few_queries(*body.anchor, 1, 1, cpu),
                         schedule_few_queries(*body.anchor, 4, most_few_queries, cpu)};
  // The more queries share a block of keys the better, so long as there is work for several threads.
  const int64_t all_queries = typical_value(product(part(result, 0, -2))) * typical_value(count);
  const int64_t most_queries = s.instruction && all_queries >= 16 * 512 ? 512
                               : all_queries >= 16 * 256                ? 256
                                                                        : 128;
  const Blocks blocks(ceil_div(count, s.tile.width()), most_queries / s.tile.width());
  s.query_blocks = blocks.number;
  s.query_tiles = blocks.size;
  // Rounded values have the fewer digits the more of them are summed at once.
  constexpr int64_t most_rounded_keys = 128;
  const int64_t most_keys =
      s.instruction ? most_rounded_keys : cpu.l1_bytes / 2 / (s.tile.width() * size_of(dtype));
  s.block_keys =
      Blocks(ceil_div(std::max<int64_t>(keys, 1), s.tile.rows), most_keys / s.tile.rows).size.constant() *
      s.tile.rows;
  s.run_keys = key_blocks_in_a_run * s.block_keys;
  s.has_runs = !provably_at_most(key_count, s.run_keys);
  s.prefetch_keys = s.block_keys;
  // Queries and sums, each padded to whole vectors, then the running maximum and total. Runs need those three
  // twice.
  s.tile_scratch =
      (depth + s.tile.lanes + (width + s.tile.lanes + 2) * (s.has_runs ? 2 : 1)) * s.tile.width();
  // Values and their steps, padded to whole vectors, and then keys with theirs.
  const Dim rounded_words = s.instruction ? (width + s.tile.lanes) * (s.block_keys / 2 + 2) +
                                                (floor_div(depth, 2) + 1) * s.block_keys
                                          : 0;
  const Dim scratch = s.query_tiles * s.tile_scratch + (s.block_keys + s.tile.rows) * s.tile.width() +
                      (depth + width) * s.block_keys + rounded_words;
  return {s, product(part(result, 0, -2)) * s.query_blocks, scratch * size_of(dtype)};
}

}  // namespace kiln
