// Winograd's products with a filter that is transformed as it is read, so that its points never leave the
// cache.
//
//   for each chunk of the inputs:
//     transform the chunk of the item's panel into scratch
//     for each point, each tile of the item's patches, and each input of the chunk:
//       sums[patch][vector] += patches[patch, point, input] * points[point][input][vector]
//     after the last chunk, apply the epilogue to each tile's sums

#include "kiln/codegen/families/tile.h"
#include "kiln/codegen/families/winograd/patch.h"
#include "kiln/ir/primitives/packing.h"

namespace kiln::emit {
namespace {

class Product {
 public:
  Product(const Kernel& kernel, const WinogradProductSchedule& schedule, Expr panel, Expr block)
      : kernel_(kernel),
        schedule_(schedule),
        instruction_(schedule.instruction),
        op_(*kernel.anchor().as<WinogradProduct>()),
        patches_(kernel.anchor().operand(0)),
        filter_(kernel.anchor().operand(1)),
        tiles_(patches_.map.shape[0], schedule.tile.rows),
        panel_(panel),
        first_tile_(start_of(block)),
        end_tile_(start_of(block + 1)) {}

  void emit() const {
    const Dim inputs = filter_.map.shape[1];
    loop(0, inputs, schedule_.chunk, [&](Expr first) {
      const Expr count = lesser(Expr(inputs) - first, schedule_.chunk);
      transform_filter(first, count);
      for_each_tile([&](Expr point, Expr tile) {
        when(equal(tile, first_tile_), [&] { prefetch_filter(first + schedule_.chunk, point); });
        multiply(point, tile, first, count);
        when(equal(first + count, inputs), [&] { finish(point, tile); });
      });
    });
  }

 private:
  /// Blocks differ by at most one tile, so that each thread keeps the patches that it has transformed.
  Expr start_of(Expr block) const {
    return block * tiles_.count() / max(ceil_div(tiles_.count(), schedule_.block_tiles), 1);
  }

  Pointer weights_of(Expr point) const {
    return kernel_.scratch(instruction_.second) + point * schedule_.point_stride;
  }

  Pointer sums_of(Expr point, Expr tile) const {
    const Expr row = point * schedule_.block_rows() + (tile - first_tile_) * schedule_.tile.rows;
    return weights_of(winograd_points(op_.tile)).as(instruction_.sum) + row * panel_width;
  }

  void for_each_tile(const std::function<void(Expr point, Expr tile)>& visit) const {
    loop(0, winograd_points(op_.tile),
         [&](Expr point) { loop(first_tile_, end_tile_, [&](Expr tile) { visit(point, tile); }); });
  }

  /// Weights of one tap, in the order that the instruction takes: the inputs of one lane lie side by side.
  Expr load_weights(Pointer tap) const {
    const int columns = schedule_.transform_lanes / instruction_.depth;
    if (instruction_.depth == 1) return tap.load({columns});
    std::vector<int> in_turn(2 * columns);
    for (int i = 0; i < 2 * columns; ++i) in_turn[i] = i % 2 * columns + i / 2;
    return pick_lanes(tap.load({columns}), (tap + filter_.map.strides[1]).load({columns}), in_turn);
  }

  void transform_filter(Expr first, Expr count) const {
    const int depth = instruction_.depth;
    loop(0, count * panel_width, schedule_.transform_lanes, [&](Expr place) {
      const auto [step, lane] = split_index(place, panel_width * depth);
      const Pointer taps = kernel_.address(filter_, {panel_, first + step * depth, 0, 0, lane / depth});
      const Shape& strides = filter_.map.strides;
      transform_patch(
          &WinogradTransforms::filter, op_.tile, instruction_.second,
          [&](int64_t y, int64_t x) { return load_weights(taps + (strides[2] * y + strides[3] * x)); },
          [&](int64_t y, int64_t x, Expr value) {
            (weights_of(y * (op_.tile[1] + 2) + x) + place).store(value);
          });
    });
  }

  /// Each point asks for its share of the next chunk.
  void prefetch_filter(Expr first, Expr point) const {
    const Pointer next = kernel_.address(filter_, {panel_, first});
    const int64_t bytes = schedule_.chunk * winograd_taps * panel_width * size_of(next.dtype());
    const int64_t lines = bytes / cache_line_bytes / winograd_points(op_.tile) + 1;
    for (int64_t line = 0; line < lines; ++line)
      (next.as(DType::u8) + (point * lines + line) * cache_line_bytes).prefetch();
  }

  void multiply(Expr point, Expr tile, Expr first, Expr count) const {
    const int lanes = schedule_.tile.lanes;
    const auto kept = [&](int row, int vector) {
      return sums_of(point, tile) + (row * panel_width + vector * lanes);
    };
    tiles_.specialise(tile, [&](const Exprs& rows) {
      const TileSums sums(static_cast<int>(rows.size()), schedule_.tile.vectors, [&](int row, int vector) {
        return select(equal(first, 0), filled(instruction_.sum, lanes, 0), kept(row, vector).load({lanes}));
      });
      std::vector<Pointer> sources;
      for (const Expr row : rows) sources.push_back(kernel_.address(patches_, {row, point, first}));
      // A chunk of a row is too short for the CPU to see that the next point's will follow.
      for (const Pointer& source : sources)
        for (int64_t input = 0; input < schedule_.chunk; input += cache_line_bytes / size_of(source.dtype()))
          (source + (patches_.map.strides[1] + input)).prefetch();
      unrolled_loop(count / instruction_.depth, schedule_.unroll, [&](Expr step) {
        Exprs weights;
        for (int column = 0; column < panel_width; column += lanes)
          weights.push_back(load_operand(
              instruction_, weights_of(point) + (step * panel_width + column) * instruction_.depth, lanes));
        const Expr offset = step * (instruction_.depth * patches_.map.strides[2]);
        sums.add_product(instruction_, [&](int row) { return sources[row] + offset; }, weights);
      });
      sums.for_each([&](int row, int vector, Expr sum) { kept(row, vector).store(sum); });
    });
  }

  void finish(Expr point, Expr tile) const {
    const Expr first = panel_ * panel_width;
    loop(0, tiles_.height(tile), [&](Expr row) {
      vector_loop(0, lesser(Expr(op_.columns) - first, panel_width), schedule_.tile.lanes,
                  [&](Expr column, const Lanes& lanes) {
                    kernel_.finish({{tiles_.first_row(tile) + row, point, first + column}, 2, lanes},
                                   (sums_of(point, tile) + row * panel_width + column).load({lanes.count}));
                  });
    });
  }

  const Kernel& kernel_;
  const WinogradProductSchedule& schedule_;
  const ProductInstruction& instruction_;
  const WinogradProduct& op_;
  StridedOperand patches_, filter_;
  EvenTiles tiles_;
  Expr panel_, first_tile_, end_tile_;
};

}  // namespace

template <>
void emit_family(Kernel& kernel, const WinogradProductSchedule& schedule) {
  kernel.for_each_item([&](Expr item) {
    const auto [block, panel] = split_index(item, kernel.anchor().operand(1)->shape()[0]);
    Product(kernel, schedule, panel, block).emit();
  });
}

}  // namespace kiln::emit
