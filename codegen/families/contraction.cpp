// Matmul and convolution. A row is a matrix's row or an output pixel, read in place at any stride, one
// scalar at a time. The other operand comes in packed panels.
//
//   for each tile of the item's columns:
//     for each tile of the item's rows:
//       for each tap of the window, and each step of the depth:
//         sums[row][vector] += input[row, step] * panel[step][vector]     all in registers
//       for each row of the tile: apply the epilogue to its sums

#include <numeric>

#include "kiln/codegen/families/block_loaders.h"
#include "kiln/codegen/families/long_sums.h"
#include "kiln/codegen/families/tile.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"

namespace kiln::emit {
namespace {

class Contraction {
 public:
  Contraction(Kernel& kernel, const ContractionSchedule& schedule)
      : kernel_(kernel),
        schedule_(schedule),
        tile_(schedule.tile),
        conv_(kernel.anchor().as<Conv>()),
        input_(kernel.anchor().operand(0)),
        weights_(kernel.anchor().operand(1)),
        shape_(kernel.anchor().result()->shape()),
        last_(std::ssize(shape_) - 1),
        batch_rank_(conv_ ? 0 : last_ - 1),
        dtype_(compute_type(kernel.anchor().result()->dtype())),
        step_elements_(kernel.anchor().operand(0)->made_by<Widen>() ? elements_in_word(input_.base->dtype())
                                                                    : 1),
        row_tiles_(schedule.rows, tile_.rows),
        panels_(ceil_div(schedule.columns, panel_width)),
        spill_(Pointer::on_stack(dtype_, tile_.rows * tile_.width())) {
    describe_input();
  }

  void emit() {
    kernel_.for_each_item([&](Expr item) {
      const auto [block, share] = split_index(item, schedule_.parts);
      const auto [rest, column_block] = split_index(block, schedule_.column_blocks);
      const auto [rows, group] = split_index(rest, schedule_.groups);
      const auto [batch, row_block] = split_index(rows, schedule_.row_blocks);
      Index index = zero_index(last_ + 1);
      place(index, leading_loops(shape_, batch_rank_), batch);
      const Expr first_tile = row_block * schedule_.block_rows;
      const auto part_start = [&](Expr i) {
        return first_tile + split_index(i * schedule_.block_rows, schedule_.parts).first;
      };
      const Expr begin_tile = part_start(share), end_tile = lesser(part_start(share + 1), row_tiles_.count());
      const Expr first_column = column_block * schedule_.block_columns;
      loop(first_column, first_column + schedule_.block_columns, [&, group = group](Expr column_tile) {
        const Columns columns = locate_columns(index, group, column_tile);
        loop(begin_tile, end_tile, [&](Expr tile) {
          row_tiles_.specialise(
              tile, [&](const Exprs& tile_rows) { multiply(index, tile_rows, columns, tile - first_tile); });
          finish(index, tile, columns);
        });
      });
    });
  }

 private:
  struct Columns {
    Expr group;
    Expr first;  // within the group
    std::vector<Pointer> strips;
  };

  bool is_padded() const { return conv_ && conv_->window.is_padded(); }
  /// A filter knows its channels even where the input's are symbolic.
  Dim group_channels() const { return part(kernel_.anchor().operand(1)->shape(), -2).front(); }
  Dim channel_steps() const { return floor_div(group_channels(), step_elements_); }
  /// What a panel has for one column in one step.
  DType step_type() const { return step_elements_ > 1 ? DType::u32 : input_.base->dtype(); }
  Ints row_axes() const { return part(first_axes(last_), batch_rank_); }

  /// Splits the input's index map into one from the result's index to a row's start, and one over the depth.
  void describe_input() {
    row_starts_ = input_.map;
    row_starts_.shape = shape_;
    depth_ = {{channel_steps()}, {input_.map.strides.back() * step_elements_}, 0};
    for (size_t axis = conv_ ? conv_->window.rank() : 0; axis-- > 0;) {
      const Window& window = conv_->window;
      const Dim stride = input_.map.strides[axis + 1];
      row_starts_.strides[axis + 1] *= window.strides[axis];
      row_starts_.offset += -window.pad_before[axis] * stride;
      if (is_padded()) continue;
      depth_.shape.insert(depth_.shape.begin(), window.size[axis]);
      depth_.strides.insert(depth_.strides.begin(), stride * window.dilations[axis]);
    }
    row_loops_ = is_padded() ? leading_loops(shape_, last_) : merge_loops(shape_, row_axes(), {row_starts_});
    depth_loops_ = merge_loops(depth_.shape, first_axes(std::ssize(depth_.shape)), {depth_});
  }

  /// The tile's columns come in strips that each lie within one panel.
  int64_t strip_width() const { return std::gcd(tile_.width(), panel_width); }

  Columns locate_columns(const Index& index, Expr group, Expr column_tile) const {
    const Pointer matrix = kernel_.address(weights_, part(index, 0, batch_rank_)).as(step_type());
    const int64_t tile_strips = tile_.width() / strip_width();
    const Dim strips = ceil_div(schedule_.columns, strip_width());
    Columns columns{group, column_tile * tile_.width(), {}};
    for (int64_t i = 0; i < tile_strips; ++i) {
      // A tile that hangs over the edge repeats the last strip, and stores none of that.
      Expr strip = column_tile * tile_strips + i;
      if (known_remainder(strips, tile_strips) != 0) strip = lesser(strip, strips - 1);
      if (is_block(weights_.base->dtype())) {
        columns.strips.push_back(
            decode_strip(strip, kernel_.scratch(DType::f32) + schedule_.depth * (i * panel_width)));
        continue;
      }
      const auto [panel, within] = split_index(strip, panel_width / strip_width());
      columns.strips.push_back(matrix + (group * panels_ + panel) * (schedule_.depth * panel_width) +
                               within * strip_width());
    }
    return columns;
  }

  /// Fills `panel` with a strip of weights whose blocks lie along the columns.
  Pointer decode_strip(Expr strip, Pointer panel) const {
    const int lanes = static_cast<int>(strip_width());
    const Expr columns = strip * lanes + lane_numbers(lanes, DType::i64);
    loop(0, schedule_.depth, [&](Expr row) {
      (panel + row * panel_width)
          .store(load_numbers(kernel_.address(weights_, {row}), columns, {lanes}, true));
    });
    return panel;
  }

  /// Leaves one tile's sums in `spill_`.
  void multiply(const Index& batch_index, const Exprs& rows, const Columns& columns,
                Expr tile_in_block) const {
    std::vector<Index> positions(rows.size(), batch_index);
    std::vector<Pointer> starts;
    for (size_t i = 0; i < rows.size(); ++i) {
      place(positions[i], row_loops_, rows[i]);
      positions[i][last_] = columns.group * group_channels();
      starts.push_back(kernel_.address(input_) + (offset_of(row_starts_, positions[i]) - input_.map.offset));
    }
    const TileSums sums(std::ssize(rows), tile_.vectors,
                        [&](int, int) { return filled(dtype_, tile_.lanes, 0); });
    const LongSums long_sums(sums.all(), schedule_.depth);
    const Block prefetch = prefetcher(columns, tile_in_block);
    const auto run = [&](const std::vector<Pointer>& sources, Expr first_step) {
      walk(0, 0, first_step, prefetch, long_sums, [&](Expr offset, Expr step) {
        const auto scalars = [&](int row) { return sources[row] + offset; };
        const auto vectors = [&](int vector) {
          const int64_t column = vector * tile_.lanes;
          return columns.strips[column / strip_width()] + step * panel_width + column % strip_width();
        };
        if (step_elements_ > 1)
          sums.add_word_product(scalars, vectors);
        else
          sums.add_product(scalars, vectors);
      });
    };
    if (is_padded())
      for_each_tap(positions, starts, [&](const std::vector<Pointer>& sources, Expr tap) {
        run(sources, tap * channel_steps());
      });
    else
      run(starts, 0);
    long_sums.finish();
    sums.for_each([&](int row, int vector, Expr sum) {
      (spill_ + (row * tile_.width() + vector * tile_.lanes)).store(sum);
    });
  }

  /// Points each row at its pixel for each tap in turn, or at zeros where that lies in the padding.
  void for_each_tap(const std::vector<Index>& positions, const std::vector<Pointer>& starts,
                    const std::function<void(const std::vector<Pointer>&, Expr tap)>& visit) const {
    const Window& window = conv_->window;
    const Pointer zeros = Pointer::to_zeros(input_.base->dtype(), group_channels().constant());
    loop(0, product(window.size), [&](Expr tap) {
      Index taps = zero_index(std::ssize(window.size));
      place(taps, leading_loops(to_shape(window.size), std::ssize(taps)), tap);
      std::vector<Pointer> sources;
      for (size_t row = 0; row < starts.size(); ++row) {
        Expr offset = 0, is_inside = convert(1, DType::boolean);
        for (size_t axis = 0; axis < taps.size(); ++axis) {
          const Expr reach = taps[axis] * window.dilations[axis];
          const Expr corner = positions[row][axis + 1] * window.strides[axis] - window.pad_before[axis];
          is_inside = is_inside & in_range(corner + reach, input_.map.shape[axis + 1]);
          offset = offset + reach * input_.map.strides[axis + 1];
        }
        sources.push_back((starts[row] + offset).or_else(is_inside, zeros));
      }
      visit(sources, tap);
    });
  }

  /// Calls `visit(offset in the input, row of the panel)` over the depth loops from `level` inwards.
  void walk(size_t level, Expr offset, Expr step, const Block& prefetch, const LongSums& long_sums,
            const std::function<void(Expr, Expr)>& visit) const {
    if (level == depth_loops_.size()) return visit(offset, step);
    const Loop& current = depth_loops_[level];
    const Dim inner_steps = trip_count(part(depth_loops_, static_cast<int64_t>(level) + 1));
    const LoopBody next = [&](Expr i) {
      walk(level + 1, offset + i * depth_.strides[current.axis], step + i * inner_steps, prefetch, long_sums,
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

  /// The tiles of a block each fetch their share of the panels that come next, so that reading weights
  /// from memory overlaps the arithmetic.
  Block prefetcher(const Columns& columns, Expr tile_in_block) const {
    if (schedule_.prefetches == 0) return nullptr;
    const int64_t step_bytes = tile_.width() * size_of(step_type());
    const Dim advance = ceil_div(step_bytes * schedule_.unroll, max(schedule_.block_rows, 1));
    const Pointer next = columns.strips.front().as(DType::u8) + schedule_.depth * step_bytes;
    const auto offset =
        std::make_shared<Var>(tile_in_block * (floor_div(schedule_.depth, schedule_.unroll) * advance));
    return [=, count = schedule_.prefetches] {
      for (int line = 0; line < count; ++line) (next + offset->get() + line * cache_line_bytes).prefetch();
      // Free rows may turn out to be so few that each tile's share is larger.
      if (!advance.is_constant())
        loop(count * cache_line_bytes, advance, cache_line_bytes,
             [&](Expr at) { (next + offset->get() + at).prefetch(); });
      offset->set(offset->get() + advance);
    };
  }

  /// Applies the epilogue. As a loop over spilled rows it is emitted once, whatever the tile's height.
  void finish(Index index, Expr tile, const Columns& columns) const {
    const Loops row_loops = merge_loops(shape_, row_axes(), kernel_.body().result_maps());
    const auto finish_rows =
        [&](const std::function<void(const std::function<void(Expr, const Lanes&)>&)>& for_each_vector) {
          loop(0, row_tiles_.height(tile), [&](Expr row) {
            place(index, row_loops, row_tiles_.first_row(tile) + row);
            for_each_vector([&](Expr column, const Lanes& lanes) {
              index[last_] = columns.group * schedule_.columns + columns.first + column;
              kernel_.finish({index, last_, lanes},
                             (spill_ + row * tile_.width() + column).load({tile_.lanes}));
            });
          });
        };
    const Expr left = Expr(schedule_.columns) - columns.first;
    const auto remainder = known_remainder(schedule_.columns, tile_.width());
    const bool is_narrow = provably_at_most(schedule_.columns, tile_.width() - 1);
    when(
        remainder == 0 || is_narrow ? Expr(!is_narrow) : left >= tile_.width(),
        [&] {
          finish_rows([&](const auto& visit) {
            for (int vector = 0; vector < tile_.vectors; ++vector) visit(vector * tile_.lanes, {tile_.lanes});
          });
        },
        [&] {
          finish_rows([&](const auto& visit) {
            vector_loop(0, remainder ? Expr(*remainder) : left, tile_.lanes, visit);
          });
        });
  }

  Kernel& kernel_;
  const ContractionSchedule& schedule_;
  const RegisterTile& tile_;
  const Conv* conv_;  // null for a matmul
  StridedOperand input_, weights_;
  const Shape& shape_;
  int64_t last_, batch_rank_;
  DType dtype_;
  int64_t step_elements_;  // of the depth: one, or a word of them
  EvenTiles row_tiles_;
  Dim panels_;  // in one group
  Pointer spill_;
  IndexMap row_starts_, depth_;
  Loops row_loops_, depth_loops_;
};

}  // namespace

template <>
void emit_family(Kernel& kernel, const ContractionSchedule& schedule) {
  Contraction(kernel, schedule).emit();
}

}  // namespace kiln::emit
