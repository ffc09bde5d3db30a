// Matmul and convolution whose operands no instruction takes as they are stored: halves, narrow weights with
// float rows, and bytes on most CPUs. Each is converted once, outside the inner loop.
//
//   convert the weights of the item's columns into scratch, unless the last item left them there
//   for each tile of the item's rows:
//     convert or gather those rows into scratch, if they need it
//     for each tile of the item's columns, and each step of the depth:
//       sums[row][vector] += rows[row, step] * weights[step][vector]     all in registers
//     for each row: apply the epilogue to its sums
//
// A few rows would not repay that, so each of them converts the weights in its own loop.

#include "kiln/codegen/families/long_sums.h"
#include "kiln/codegen/families/products/method_sums.h"
#include "kiln/codegen/families/products/staged_rows.h"
#include "kiln/codegen/llvm/instructions.h"
#include "kiln/ir/primitives/packing.h"

namespace kiln::emit {
namespace {

class StagedProduct {
 public:
  StagedProduct(Kernel& kernel, const StagedProductSchedule& schedule)
      : kernel_(kernel),
        schedule_(schedule),
        sizes_(schedule.sizes),
        row_tiles_(sizes_.rows, schedule.staged.tile.rows),
        sums_((kernel.scratch(DType::u8) + schedule.sums_offset()).as(schedule.staged.sum_type())),
        staged_block_(-1) {}

  void emit() {
    kernel_.for_each_item([&](Expr item) {
      const Dim column_blocks = ceil_div(sizes_.columns, schedule_.block_width);
      const auto [block, within_band] = split_index(item, schedule_.row_blocks);
      const auto [matrix_band, column_block] = split_index(block, column_blocks);
      const auto [matrix, band] = split_index(matrix_band, schedule_.bands);
      const auto [batch, group] = split_index(matrix, sizes_.groups);
      const Expr row_block = band * schedule_.row_blocks + within_band;
      const Columns columns{matrix * column_blocks + column_block, batch_index(kernel_, batch), group,
                            column_block * schedule_.block_width};
      const bool is_direct = provably_at_most(sizes_.rows, schedule_.most_direct_rows);
      when(
          is_direct ? Expr(1) : Expr(sizes_.rows) <= schedule_.most_direct_rows,
          [&] { multiply_directly(columns); }, [&] { multiply_through_scratch(columns, row_block); });
    });
  }

 private:
  struct Columns {
    Expr block;
    Index batch;
    Expr group;
    Expr first;
  };

  Dim steps_of(const ProductMethod& method) const { return floor_div(sizes_.depth, method.step); }

  /// Calls `visit` with the first column of each tile, counted within the block.
  void for_each_tile(const Columns& columns, const ProductMethod& method, const LoopBody& visit) const {
    const int64_t width = schedule_.block_width;
    const bool is_whole = known_remainder(sizes_.columns, width) == 0;
    loop(0, is_whole ? Expr(width) : lesser(Expr(sizes_.columns) - columns.first, width), method.tile.width(),
         visit);
  }

  ConvertedWeights converted(const Columns& columns, const ProductMethod& method, Expr column) const {
    return {kernel_, sizes_, method, columns.batch, columns.group, columns.first + column};
  }

  StagedWeights staged(Expr column) const {
    const Expr tile = split_index(column, schedule_.staged.tile.width()).first;
    return {schedule_.staged, steps_of(schedule_.staged),
            kernel_.scratch(DType::u8) + schedule_.weights_offset() + tile * schedule_.tile_bytes};
  }

  void multiply_directly(const Columns& columns) const {
    const ProductMethod& method = schedule_.direct;
    const StagedRows rows(kernel_, schedule_, method, columns.batch, columns.group);
    loop(0, sizes_.rows, [&](Expr row) {
      rows.fill(row, 1);
      for_each_tile(columns, method, [&](Expr column) {
        const ConvertedWeights weights = converted(columns, method, column);
        const MethodSums sums = start(method, rows, {row});
        add_steps(
            sums, method, nullptr,
            [&](Expr step) {
              weights.prefetch(step, schedule_.prefetch_bytes);
              sums.add_step(step, [&](int piece, int vector) { return weights.piece(step, piece, vector); });
            },
            1);
        sums.store(sums_ + column, 0);
      });
      finish(columns, row, 1);
    });
  }

  void multiply_through_scratch(const Columns& columns, Expr row_block) const {
    const ProductMethod& method = schedule_.staged;
    const StagedRows rows(kernel_, schedule_, method, columns.batch, columns.group);
    const Block prefetch = prefetch_next(columns);
    const Expr first_tile = row_block * schedule_.block_rows;
    loop(first_tile, lesser(first_tile + schedule_.block_rows, row_tiles_.count()), [&](Expr tile) {
      const Expr first_row = row_tiles_.first_row(tile), height = row_tiles_.height(tile);
      // Floats are converted beside the arithmetic of a full tile, which hides most of the cost.
      const bool may_convert = is_float(method.sum_type());
      const Expr is_stale = not_equal(staged_block_, columns.block);
      staged_block_.set(columns.block);
      when(may_convert ? is_stale & (height < method.tile.rows) : is_stale, [&] {
        for_each_tile(columns, method,
                      [&](Expr column) { staged(column).fill(converted(columns, method, column)); });
      });
      rows.fill(first_row, height);
      row_tiles_.specialise(tile, [&](const Exprs& tile_rows) {
        when(
            may_convert && std::ssize(tile_rows) == method.tile.rows ? is_stale : Expr(0),
            [&] { multiply_tile(columns, rows, tile_rows, prefetch, /*converts=*/true); },
            [&] { multiply_tile(columns, rows, tile_rows, prefetch, /*converts=*/false); });
      });
      rows.for_each_excess(
          [&](Expr slot, Expr offset, Expr excess) { add_excess(columns, slot, offset, excess); });
      finish(columns, first_row, height);
    });
  }

  void multiply_tile(const Columns& columns, const StagedRows& rows, const Exprs& tile_rows,
                     const Block& prefetch, bool converts) const {
    const ProductMethod& method = schedule_.staged;
    for_each_tile(columns, method, [&](Expr column) {
      const ConvertedWeights stored = converted(columns, method, column);
      const StagedWeights weights = staged(column);
      const MethodSums sums = start(method, rows, tile_rows);
      const auto add_step = [&](Expr step) {
        sums.add_step(step, [&](int piece, int vector) {
          return converts ? weights.keep(stored.piece(step, piece, vector), step, piece, vector)
                          : weights.piece(step, piece, vector);
        });
      };
      add_steps(sums, method, prefetch, add_step, schedule_.unroll);
      sums.add_extra_steps(weights);
      sums.store(sums_ + column, schedule_.block_width);
    });
  }

  /// An excess meets the weights as they are stored, since one product cannot saturate.
  void add_excess(const Columns& columns, Expr slot, Expr offset, Expr excess) const {
    const RegisterTile& tile = schedule_.direct.tile;
    for_each_tile(columns, schedule_.direct, [&](Expr column) {
      Pointer sums = sums_ + slot * schedule_.block_width + column;
      for (const Pointer& start :
           locate_columns(kernel_, sizes_, columns.batch, columns.group, columns.first + column, tile)) {
        const Expr weights = (start + offset * panel_width).load({4 * tile.lanes});
        sums.store(sums.load({tile.lanes}) + add_pairs(multiply_pairs(excess, weights)));
        sums = sums + tile.lanes;
      }
    });
  }

  Block prefetch_next(const Columns& columns) const {
    const std::optional<Pointer> panel = converted(columns, schedule_.staged, 0).panel();
    if (!panel) return nullptr;
    const int64_t trip_bytes =
        schedule_.unroll * schedule_.staged.step * schedule_.staged.tile.width() * size_of(panel->dtype());
    return prefetcher(*panel + sizes_.depth * schedule_.block_width, schedule_.prefetches,
                      ceil_div(trip_bytes, max(schedule_.block_rows, 1)));
  }

  void add_steps(const MethodSums& sums, const ProductMethod& method, const Block& each_trip,
                 const LoopBody& add, int unroll) const {
    const LongSums long_sums(sums.all(), steps_of(method));
    if (!long_sums.has_runs()) return unrolled_loop(steps_of(method), unroll, add, each_trip);
    long_sums.in_runs(steps_of(method), [&](Expr first, Expr count) {
      unrolled_loop(count, unroll, [&](Expr step) { add(first + step); }, each_trip);
    });
    long_sums.finish();
  }

  static MethodSums start(const ProductMethod& method, const StagedRows& rows, const Exprs& tile_rows) {
    std::vector<Pointer> sources;
    for (const Expr row : tile_rows) sources.push_back(rows.start(std::ssize(sources), row));
    return {method, sources, [&](int i) { return rows.initial_sum(i); }};
  }

  void finish(const Columns& columns, Expr first_row, Expr rows) const {
    finish_sums(kernel_, sizes_, columns.batch, columns.group,
                {sums_, first_row, rows, columns.first, schedule_.block_width}, schedule_.finish_lanes);
  }

  Kernel& kernel_;
  const StagedProductSchedule& schedule_;
  const ProductSizes& sizes_;
  EvenTiles row_tiles_;
  Pointer sums_;
  Var staged_block_;  // whose weights scratch holds
};

}  // namespace

template <>
void emit_family(Kernel& kernel, const StagedProductSchedule& schedule) {
  StagedProduct(kernel, schedule).emit();
}

}  // namespace kiln::emit
