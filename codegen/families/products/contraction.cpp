// Matmul and convolution. A row is a matrix's row or an output pixel, read in place at any stride, one
// scalar at a time. The other operand comes in packed panels.
//
//   for each tile of the item's columns:
//     for each tile of the item's rows:
//       for each tap of the window, and each step of the depth:
//         sums[row][vector] += input[row, step] * panel[step][vector]     all in registers
//       for each row of the tile: apply the epilogue to its sums

#include "kiln/codegen/families/long_sums.h"
#include "kiln/codegen/families/products/operands.h"
#include "kiln/codegen/families/tile.h"
#include "kiln/ir/primitives/packing.h"

namespace kiln::emit {
namespace {

class Contraction {
 public:
  Contraction(Kernel& kernel, const ContractionSchedule& schedule)
      : kernel_(kernel),
        schedule_(schedule),
        sizes_(schedule.sizes),
        instruction_(schedule.instruction),
        tile_(schedule.tile),
        rows_(kernel, instruction_.depth),
        row_tiles_(sizes_.rows, tile_.rows),
        spill_(Pointer::on_stack(instruction_.sum,
                                 std::max(tile_.rows, schedule.one_row_tiles) * tile_.width())) {}

  void emit() {
    kernel_.for_each_item([&](Expr item) {
      const auto [block, share] = split_index(item, schedule_.parts);
      const auto [rest, column_block] = split_index(block, schedule_.column_blocks);
      const auto [rows, group] = split_index(rest, sizes_.groups);
      auto [matrix, row_block] =
          split_index(rows, schedule_.interleaves_batches ? sizes_.batches : schedule_.row_blocks);
      if (schedule_.interleaves_batches) std::swap(matrix, row_block);
      const Index batch = batch_index(kernel_, matrix);
      const Expr first_tile = row_block * schedule_.block_rows;
      const auto part_start = [&](Expr i) {
        return first_tile + split_index(i * schedule_.block_rows, schedule_.parts).first;
      };
      const Expr begin_tile = part_start(share), end_tile = lesser(part_start(share + 1), row_tiles_.count());
      const Expr first_column = column_block * schedule_.block_columns;
      loop(first_column, first_column + schedule_.block_columns, [&, group = group](Expr column_tile) {
        const Expr column = column_tile * tile_.width();
        loop(begin_tile, end_tile, [&](Expr tile) {
          when(
              schedule_.one_row_tiles > 0 ? equal(sizes_.rows, 1) : Expr(0),
              [&] { multiply_one_row(batch, group, column_tile); },
              [&] { multiply_tile(batch, group, tile, tile - first_tile, column); });
        });
      });
    });
  }

 private:
  void multiply_tile(const Index& batch, Expr group, Expr tile, Expr tile_in_block, Expr column) const {
    const std::vector<Pointer> weights = locate_columns(kernel_, sizes_, batch, group, column, tile_);
    row_tiles_.specialise(tile, [&](const Exprs& rows) {
      multiply(batch, group, rows, weights, prefetch_share(weights.front(), tile_in_block));
    });
    finish_sums(kernel_, sizes_, batch, group,
                {spill_, row_tiles_.first_row(tile), row_tiles_.height(tile), column, tile_.width()},
                tile_.lanes);
  }

  /// The first of each few tiles of columns does the work of them all.
  void multiply_one_row(const Index& batch, Expr group, Expr column_tile) const {
    const RegisterTile wide{1, tile_.vectors * schedule_.one_row_tiles, tile_.lanes};
    when(equal(split_index(column_tile, schedule_.one_row_tiles).second, 0), [&] {
      const Expr column = column_tile * tile_.width();
      const std::vector<Pointer> weights = locate_columns(kernel_, sizes_, batch, group, column, wide);
      multiply(batch, group, {0}, weights, prefetch_ahead(weights));
      finish_sums(kernel_, sizes_, batch, group, {spill_, 0, 1, column, wide.width()}, tile_.lanes);
    });
  }

  /// Leaves one tile's sums in `spill_`.
  void multiply(const Index& batch, Expr group, const Exprs& rows, const std::vector<Pointer>& weights,
                const Block& prefetch) const {
    const TileSums sums(std::ssize(rows), std::ssize(weights),
                        [&](int, int) { return filled(instruction_.sum, tile_.lanes, 0); });
    const LongSums long_sums(sums.all(), schedule_.steps);
    rows_.for_each_tap(batch, group, rows, [&](const std::vector<Pointer>& sources, Expr first_step) {
      walk(0, 0, first_step, prefetch, long_sums, [&](Expr offset, Expr step) {
        Exprs vectors;
        for (const Pointer& start : weights)
          vectors.push_back(
              load_operand(instruction_, start + step * (panel_width * instruction_.depth), tile_.lanes));
        sums.add_product(instruction_, [&](int row) { return sources[row] + offset; }, vectors);
      });
    });
    long_sums.finish();
    sums.for_each([&](int row, int vector, Expr sum) {
      (spill_ + (row * tile_.width() + vector * tile_.lanes)).store(sum);
    });
  }

  /// Calls `visit(offset in the input, step of the panel)` over the depth loops from `level` inwards.
  void walk(size_t level, Expr offset, Expr step, const Block& prefetch, const LongSums& long_sums,
            const std::function<void(Expr, Expr)>& visit) const {
    const Loops& loops = rows_.depth_loops();
    if (level == loops.size()) return visit(offset, step);
    const Loop& current = loops[level];
    const Dim inner_steps = trip_count(part(loops, static_cast<int64_t>(level) + 1));
    const LoopBody next = [&](Expr i) {
      walk(level + 1, offset + i * rows_.stride_of(current), step + i * inner_steps, prefetch, long_sums,
           visit);
    };
    if (inner_steps == 1 && long_sums.has_runs())
      return long_sums.in_runs(current.extent, [&](Expr first, Expr count) {
        unrolled_loop(count, schedule_.unroll, [&](Expr i) { next(first + i); }, prefetch);
      });
    if (inner_steps == 1 && !provably_at_most(current.extent, schedule_.unroll - 1))
      return unrolled_loop(current.extent, schedule_.unroll, next, prefetch);
    const Dim steps = current.extent * inner_steps;
    if (!steps.is_constant() || steps.constant() > schedule_.most_written_out)
      return loop(0, current.extent, next);
    for (int64_t i = 0; i < current.extent.constant(); ++i) next(i);
  }

  /// One row does nothing but wait for memory, which is fastest where each panel is asked for a little ahead.
  Block prefetch_ahead(const std::vector<Pointer>& weights) const {
    const int64_t trip_bytes =
        schedule_.unroll * panel_width * instruction_.depth * size_of(instruction_.second);
    std::vector<Block> streams;
    for (size_t vector = 0; vector < weights.size(); vector += panel_width / tile_.lanes)
      streams.push_back(prefetcher(weights[vector].as(DType::u8) + schedule_.prefetch_bytes,
                                   static_cast<int>(trip_bytes / cache_line_bytes), trip_bytes));
    return [=] {
      for (const Block& stream : streams)
        if (stream) stream();
    };
  }

  /// The tiles of a block each fetch their share of the panels that come next.
  Block prefetch_share(Pointer panels, Expr tile_in_block) const {
    const int64_t step_bytes = tile_.width() * instruction_.depth * size_of(instruction_.second);
    const Dim advance = ceil_div(step_bytes * schedule_.unroll, max(schedule_.block_rows, 1));
    const Expr share = tile_in_block * (floor_div(schedule_.steps, schedule_.unroll) * advance);
    return prefetcher(panels.as(DType::u8) + schedule_.steps * step_bytes + share, schedule_.prefetches,
                      advance);
  }

  Kernel& kernel_;
  const ContractionSchedule& schedule_;
  const ProductSizes& sizes_;
  const ProductInstruction& instruction_;
  const RegisterTile& tile_;
  ProductRows rows_;
  EvenTiles row_tiles_;
  Pointer spill_;
};

}  // namespace

template <>
void emit_family(Kernel& kernel, const ContractionSchedule& schedule) {
  Contraction(kernel, schedule).emit();
}

}  // namespace kiln::emit
