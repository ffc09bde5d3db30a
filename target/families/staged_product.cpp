// Instructions, tiles and blocks for a product whose operands are converted into scratch.

#include <algorithm>
#include <bit>
#include <cmath>

#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/families/families.h"

namespace kiln {
namespace {

/// Converting a vector of rows costs about as much as two columns do with it, which the narrowest block keeps
/// to a few hundredths. Blocks can be lower, since the next one finds its weights converted.
constexpr int64_t narrowest_block = 64, widest_block = 256, lowest_block = 32;
/// Rows of floats are read once for each block of columns. A band of this many stays in the cache meanwhile,
/// and still repays converting the weights again.
constexpr int64_t lowest_band = 192;
/// Rows are clipped in pieces of no fewer bytes. That also leaves out the pixels of an image, which are
/// seldom small.
constexpr int64_t shortest_clipped_piece = 16;

/// The fastest way to multiply bytes. Only weights that are staged can be kept from saturating.
ProductMethod method_for_bytes(const Node& anchor, const Cpu& cpu, Dim depth, bool is_staged) {
  const Unpack& packing = *anchor.operand(1)->made_by<Unpack>();
  const bool sums_quads = packing.quads_fit && is_multiple(depth, 8);
  const bool may_clip = anchor.operand(0)->made_by<Widen>()->mostly_small &&
                        is_multiple(part(anchor.operand(1)->shape(), -2).front(), shortest_clipped_piece);
  for (const ProductInstruction& instruction : cpu.products) {
    if (instruction.first == DType::i8 || is_float(instruction.first)) continue;
    if (instruction.rows > 1 && !(is_staged && is_multiple(depth, instruction.depth))) continue;
    if (!instruction.saturates()) return {.instruction = instruction, .step = std::max(instruction.depth, 4)};
    if (is_staged && (sums_quads || may_clip))
      return {.instruction = instruction, .step = 8, .clips_rows = !sums_quads};
    if (is_staged && packing.pairs_fit) return {.instruction = instruction, .step = 4};
  }
  throw std::logic_error("a CPU level has no instruction for products of bytes");
}

bool has_contiguous_rows(const Node& anchor) {
  const auto* conv = anchor.as<Conv>();
  const IndexMap map = StridedOperand(anchor.operand(0)).map;
  return (!conv || (product(conv->window.size) == 1 && !conv->window.is_padded())) &&
         (map.strides.back() == 1 || map.shape.back() == 1);
}

/// All but its tile.
ProductMethod choose_method(const Node& anchor, const Cpu& cpu, Dim depth, bool is_staged) {
  const Unpack* packing = anchor.operand(1)->made_by<Unpack>();
  const DType rows = StridedOperand(anchor.operand(0)).base->dtype();
  ProductMethod method{.instruction = ProductInstruction::plain(compute_type(anchor.result()->dtype())),
                       .step = 1};
  if (packing && packing->in_words && rows == DType::u8)
    method = method_for_bytes(anchor, cpu, depth, is_staged);
  if (packing && packing->in_words && rows == DType::i16) method.instruction = *cpu.product_of(rows, rows);
  if (packing && packing->in_words && rows != DType::u8) method.step = 2;
  method.stages_rows = method.clips_rows || rows != method.instruction.first || !has_contiguous_rows(anchor);
  return method;
}

RegisterTile choose_tile(const ProductMethod& method, const Cpu& cpu, const ProductSizes& sizes) {
  const ProductInstruction& instruction = method.instruction;
  // Its weights take two registers for each vector of columns.
  if (instruction.rows == 2) return {4, 4, cpu.lanes(DType::i32)};
  const int temporaries = instruction.accumulates ? 0 : instruction.saturates() ? 3 : 1;
  return choose_register_tile(cpu, method.sum_type(), typical_value(sizes.rows),
                              typical_value(sizes.depth) / instruction.depth, typical_value(sizes.columns),
                              temporaries);
}

/// Each block of columns converts all the rows again, and each time that a thread claims work it converts one
/// block's weights again. This width makes the two cost about the same.
int64_t balanced_width(const ProductSizes& sizes, const ProductMethod& method) {
  constexpr double claims = 6;
  const auto outputs = static_cast<double>(typical_value(sizes.rows) * typical_value(sizes.columns));
  const auto width = static_cast<int64_t>(method.stages_rows ? std::sqrt(outputs / claims) : 0);
  return std::clamp(static_cast<int64_t>(std::bit_floor<uint64_t>(width + width / 2)), narrowest_block,
                    widest_block);
}

Dim whole_lines(Dim bytes) { return ceil_div(bytes, cache_line_bytes) * cache_line_bytes; }

}  // namespace

KernelSchedule schedule_staged_product(const KernelBody& body, const ProductSizes& sizes, const Cpu& cpu) {
  StagedProductSchedule s{.sizes = sizes,
                          .staged = choose_method(*body.anchor, cpu, sizes.depth, true),
                          .direct = choose_method(*body.anchor, cpu, sizes.depth, false),
                          .most_direct_rows = 3,
                          .prefetch_bytes = 1024};
  const RegisterTile tile = s.staged.tile = choose_tile(s.staged, cpu, sizes);
  const Dim steps = floor_div(sizes.depth, s.staged.step);
  const int64_t register_bytes = s.staged.register_elements() * size_of(s.staged.instruction.second);
  const Dim read_bytes = steps * (s.staged.pieces() * tile.vectors * register_bytes);
  const Dim extra_steps = s.staged.most_extra_steps(steps);
  s.tile_bytes = whole_lines(read_bytes + (extra_steps * (register_bytes + 4) + 4) * tile.vectors);
  const auto row_bytes = [&](const ProductMethod& method) {
    return method.stages_rows
               ? whole_lines(sizes.depth * size_of(method.instruction.first)) + cache_line_bytes
               : 0;
  };
  s.row_bytes = max(row_bytes(s.staged), row_bytes(s.direct));
  if (s.staged.clips_rows)
    s.excess_bytes = whole_lines(floor_div(sizes.depth, shortest_clipped_piece) *
                                 (tile.rows * ProductMethod::excess_bytes));

  // The direct method needs about eight vectors of sums to hide the latency of adding. Fewer than four would
  // not even keep up with the memory, which is worse than a block that is too wide for the cache.
  const int64_t column_tiles =
      ceil_div(std::max<int64_t>(typical_value(sizes.columns), 1), tile.width()).constant();
  const int64_t cached_tiles =
      std::max<int64_t>(cpu.l2_bytes / 2 / std::max<int64_t>(typical_value(read_bytes), 1), 1);
  const int64_t most_together = std::min(column_tiles, cached_tiles + (tile.vectors < 4 ? 1 : 0));
  const int64_t together = std::clamp<int64_t>(8 / tile.vectors, 1, most_together);
  s.direct.tile = {1, static_cast<int>(together) * tile.vectors, tile.lanes};
  constexpr int64_t enough_items = 48;
  const int64_t wanted = balanced_width(sizes, s.staged);
  const Blocks columns(ceil_div(column_tiles, together),
                       std::min(wanted / tile.width(), cached_tiles) / together);
  s.block_width = columns.size.constant() * s.direct.tile.width();
  // Rounding to bytes is one long chain of instructions, and several chains side by side hide its latency.
  const int chains = is_float(s.staged.sum_type()) ? 2 : 4;
  s.finish_lanes = tile.lanes;
  const auto may_double = [&] {
    return is_multiple(sizes.columns, 2 * s.finish_lanes) && is_multiple(s.block_width, 2 * s.finish_lanes);
  };
  while (s.finish_lanes < chains * tile.lanes && may_double()) s.finish_lanes *= 2;

  const Dim blocks = sizes.batches * sizes.groups * ceil_div(sizes.columns, s.block_width);
  const int64_t block_height =
      std::max(typical_value(sizes.rows) * typical_value(blocks) / enough_items, lowest_block);
  const bool has_bands = is_float(s.staged.sum_type()) && has_contiguous_rows(*body.anchor);
  s.bands = has_bands ? max(floor_div(sizes.rows, lowest_band), 1) : 1;
  const Dim row_tiles = ceil_div(ceil_div(sizes.rows, tile.rows), s.bands);
  s.row_blocks = Blocks(row_tiles, ceil_div(block_height, tile.rows).constant()).number;
  // The items are few and large, so an odd one would keep half of the threads waiting.
  if (typical_value(blocks) % 2 == 1)
    s.row_blocks = min(2 * ceil_div(s.row_blocks, 2), max(floor_div(row_tiles, 4), 1));
  s.block_rows = ceil_div(row_tiles, max(s.row_blocks, 1));
  s.unroll = std::max(usual_unroll / s.staged.pieces(), 1);
  const Value* panels = unpacked_leaf(body.anchor->operand(1));
  // Beside many rows, waiting for the weights costs less than asking for them in each trip.
  constexpr int64_t most_prefetching_rows = 512;
  const bool prefetches = panels && (has_bands || typical_value(sizes.rows) <= most_prefetching_rows);
  const int64_t trip_bytes =
      prefetches ? s.unroll * s.staged.step * tile.width() * size_of(panels->operand(0)->dtype()) : 0;
  s.prefetches =
      ceil_div(trip_bytes, cache_line_bytes * std::max<int64_t>(typical_value(s.block_rows), 1)).constant();
  const bool is_direct = provably_at_most(sizes.rows, s.most_direct_rows);
  return {s, blocks * s.bands * s.row_blocks,
          s.weights_offset() + (is_direct ? 0 : s.tile_bytes * (s.block_width / tile.width()))};
}

}  // namespace kiln
