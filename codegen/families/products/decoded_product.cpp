// Products of f32 rows with weights in a block format. A piece of the weights at a time is decoded to the
// very numbers that `dequantize` gives, so the rows keep all of their digits.
//
//   for each piece of the depth:
//     decode it for the item's columns, into scratch
//     for each tile of the item's rows: totals += rows * piece
//   for each row: apply the epilogue to its totals

#include "kiln/codegen/body/block_loaders.h"
#include "kiln/codegen/families/tile.h"
#include "kiln/codegen/llvm/instructions.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/row_packing.h"

namespace kiln::emit {
namespace {

class DecodedProduct {
 public:
  DecodedProduct(Kernel& kernel, const DecodedProductSchedule& schedule)
      : kernel_(kernel),
        schedule_(schedule),
        tile_(schedule.tile),
        input_(kernel.anchor().operand(0)),
        weights_(kernel.anchor().operand(1)),
        format_(block_format(weights_.base->dtype())),
        rows_(kernel.anchor().result()->shape()[0]),
        columns_(kernel.anchor().result()->shape()[1]),
        panels_(weights_.map.shape[0]),
        blocks_(weights_.map.shape[1]),
        row_tiles_(rows_, tile_.rows),
        piece_(kernel.scratch(DType::f32)),
        totals_((piece_ + schedule.piece_blocks * format_.numbers * tile_.width()).as(schedule.total_type)) {}

  void emit() {
    kernel_.for_each_item([&](Expr item) {
      const auto [row_block, column_tile] = split_index(item, ceil_div(columns_, tile_.width()));
      const Expr first_column = column_tile * tile_.width(), first_tile = row_block * schedule_.block_rows;
      const Expr tiles = lesser(schedule_.block_rows, Expr(row_tiles_.count()) - first_tile);
      loop(0, tiles * (tile_.rows * tile_.width()), tile_.lanes,
           [&](Expr at) { (totals_ + at).store(filled(schedule_.total_type, tile_.lanes, 0)); });
      loop(0, blocks_, schedule_.piece_blocks, [&](Expr first_block) {
        const Expr count = lesser(Expr(blocks_) - first_block, schedule_.piece_blocks);
        decode(first_column, first_block, count);
        loop(0, tiles, [&](Expr slot) { multiply(first_tile + slot, totals_of(slot), first_block, count); });
      });
      loop(0, tiles, [&](Expr slot) { finish(first_tile + slot, totals_of(slot), first_column); });
    });
  }

 private:
  Pointer totals_of(Expr slot) const { return totals_ + slot * (tile_.rows * tile_.width()); }

  /// Columns that hang over the edge repeat the last panel, and store none of that.
  void decode(Expr first_column, Expr first_block, Expr count) const {
    loop(0, tile_.width(), tile_.lanes, [&](Expr column) {
      const auto [panel, within] = split_index(first_column + column, panel_width);
      const Pointer blocks = kernel_.address(weights_, {lesser(panel, panels_ - 1), first_block});
      loop(0, count, [&, within = within](Expr block) {
        const Pointer start = blocks + block * panel_width;
        prefetch(start + schedule_.prefetch_blocks * panel_width);
        decode_block(PanelRow(start, within, tile_.lanes),
                     piece_ + block * (format_.numbers * tile_.width()) + column);
      });
    });
  }

  void prefetch(Pointer blocks) const {
    for (int byte = 0; byte < panel_width * format_.bytes; byte += cache_line_bytes)
      (blocks.as(DType::u8) + byte).prefetch();
  }

  void decode_block(const PanelRow& row, Pointer numbers) const {
    const int zero = RowChunk{.format = weights_.base->dtype()}.code_zero();
    for (int group = 0; group * format_.group < format_.numbers; ++group) {
      const Expr scale = row.scale(group), offset = format_.m ? row.offset(group) : 0;
      for (int first = group * format_.group; first < (group + 1) * format_.group; first += 4) {
        const Expr codes = regroup(row.codes(first), DType::i32);
        for (int i = 0; i < 4; ++i) {
          const Expr scaled = convert((codes >> 8 * i & 255) - zero, DType::f32) * scale;
          // Were these fused, a weight at its zero point would be the offset's rounding error instead of
          // zero.
          (numbers + (first + i) * tile_.width()).store(format_.m ? scaled + offset : scaled);
        }
      }
    }
  }

  void multiply(Expr tile, Pointer totals, Expr first_block, Expr count) const {
    const auto multiply_rows = [&](const Exprs& rows) {
      std::vector<Pointer> starts;
      for (const Expr row : rows)
        starts.push_back(kernel_.address(input_, {row, first_block * format_.numbers}));
      const TileSums sums(std::ssize(rows), tile_.vectors,
                          [&](int, int) { return filled(DType::f32, tile_.lanes, 0); });
      loop(0, count * format_.numbers, schedule_.unroll, [&](Expr first) {
        for (int i = 0; i < schedule_.unroll; ++i)
          sums.add_product(
              [&](int row) { return starts[row] + (first + i) * input_.map.strides[1]; },
              [&](int vector) { return piece_ + (first + i) * tile_.width() + vector * tile_.lanes; });
      });
      sums.for_each([&](int row, int vector, Expr sum) {
        const Pointer total = totals + (row * tile_.width() + vector * tile_.lanes);
        total.store(total.load({tile_.lanes}) + convert(sum, schedule_.total_type));
      });
    };
    // A language model with free rows spends most of its time on one.
    when(equal(rows_, 1), [&] { multiply_rows({0}); }, [&] { row_tiles_.specialise(tile, multiply_rows); });
  }

  void finish(Expr tile, Pointer totals, Expr first_column) const {
    loop(0, row_tiles_.height(tile), [&](Expr row) {
      vector_loop(
          0, lesser(Expr(columns_) - first_column, tile_.width()), tile_.lanes,
          [&](Expr column, const Lanes& lanes) {
            kernel_.finish({{row_tiles_.first_row(tile) + row, first_column + column}, 1, lanes},
                           convert((totals + row * tile_.width() + column).load({tile_.lanes}), DType::f32));
          },
          known_remainder(columns_, tile_.lanes));
    });
  }

  Kernel& kernel_;
  const DecodedProductSchedule& schedule_;
  const RegisterTile& tile_;
  StridedOperand input_, weights_;
  const BlockFormat& format_;
  Dim rows_, columns_, panels_, blocks_;
  EvenTiles row_tiles_;
  Pointer piece_, totals_;
};

}  // namespace

template <>
void emit_family(Kernel& kernel, const DecodedProductSchedule& schedule) {
  DecodedProduct(kernel, schedule).emit();
}

}  // namespace kiln::emit
