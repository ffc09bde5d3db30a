// Products with weights in a block format, as integer dot products. Each lane is a column and takes four
// bytes or two i16 a step. A group's integer sums are exact, and are then scaled into f32 sums.
//
//   for a few rows:  for each panel, each row and each chunk of the depth:
//                      decode the chunk in registers; sums += scales * (codes . the row's integers)
//   for more:        decode each chunk of the item's columns into scratch
//                    for each tile of the item's rows and each chunk: the same sums, from scratch
//   for each row: apply the epilogue to its sums

#include <bit>

#include "kiln/codegen/body/block_loaders.h"
#include "kiln/codegen/families/long_sums.h"
#include "kiln/codegen/families/tile.h"
#include "kiln/codegen/llvm/instructions.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/row_packing.h"

namespace kiln::emit {
namespace {

class BlockProduct {
 public:
  BlockProduct(Kernel& kernel, const BlockProductSchedule& schedule)
      : kernel_(kernel),
        schedule_(schedule),
        tile_(schedule.tile),
        input_(kernel.anchor().operand(0)),
        weights_(kernel.anchor().operand(1)),
        chunk_(kernel.anchor().operand(0)->made_by<UnpackRows>()->chunk),
        format_(block_format(chunk_.format)),
        rows_(kernel.anchor().result()->shape()[0]),
        columns_(kernel.anchor().result()->shape()[1]),
        panels_(weights_.map.shape[0]),
        blocks_(weights_.map.shape[1]),
        block_chunks_(format_.numbers / RowChunk::numbers),
        group_steps_(format_.group * chunk_.bits / 32),
        row_tiles_(rows_, tile_.rows),
        spill_(Pointer::on_stack(DType::f32, tile_.rows * tile_.width())) {}

  void emit() {
    kernel_.for_each_item([&](Expr item) {
      const auto [row_block, column_tile] = split_index(item, ceil_div(columns_, tile_.width()));
      const Expr first_panel = column_tile * tile_panels();
      const bool is_direct = provably_at_most(rows_, schedule_.most_direct_rows);
      when(
          is_direct ? Expr(1) : Expr(rows_) <= schedule_.most_direct_rows,
          [&] {
            // Memory is fastest as one stream.
            loop(first_panel, lesser(first_panel + tile_panels(), panels_),
                 [&](Expr panel) { multiply_directly(locate_columns(panel, 1)); });
          },
          [&, row_block = row_block] {
            multiply_through_scratch(locate_columns(first_panel, tile_panels()), row_block);
          });
    });
  }

 private:
  /// For each row, one for each vector of columns.
  using Sums = std::vector<Var>;

  struct Columns {
    Expr first;
    std::vector<Pointer> panels;
  };

  /// One chunk of the weights' depth, by step or group within it and by vector of columns.
  struct Chunk {
    std::function<Expr(Expr step, int vector)> codes;
    std::function<Expr(int group, int vector)> scale, offset;
    int vectors;
    bool is_in_scratch = false;  // only then may the step be a loop's index
  };

  /// Steps of one group whose products are summed before they are scaled.
  struct Run {
    int first, count;
  };

  int64_t tile_panels() const { return tile_.width() / panel_width; }
  int vectors_in(size_t panels) const { return static_cast<int>(panels * panel_width / tile_.lanes); }

  /// Columns that hang over the edge repeat the last panel, and store none of that.
  Columns locate_columns(Expr first_panel, int64_t count) const {
    Columns columns{first_panel * panel_width, {}};
    for (int64_t i = 0; i < count; ++i)
      columns.panels.push_back(kernel_.address(weights_, {lesser(first_panel + i, panels_ - 1)}));
    return columns;
  }

  void multiply_directly(const Columns& panel) const {
    loop(0, rows_, [&](Expr row) {
      const Sums sums = zeros(vectors_in(1));
      const LongSums long_sums(sums, blocks_ * block_chunks_);
      for_each_chunk(panel, true, [&](Expr number, const Chunk& chunk) {
        add_chunk({row}, number, chunk, sums);
        long_sums.count(1);
      });
      long_sums.finish();
      spill(sums);
      finish(row, 1, panel);
    });
  }

  void multiply_through_scratch(const Columns& columns, Expr row_block) const {
    for_each_chunk(columns, false, [&](Expr number, const Chunk& chunk) { save(number, chunk); });
    // Between them, the tiles fetch the next panels.
    const Dim chunks = blocks_ * block_chunks_;
    const Dim advance = ceil_div(tile_.width() * format_.bytes / block_chunks_, max(schedule_.block_rows, 1));
    const Pointer next = (columns.panels.front() + blocks_ * tile_.width()).as(DType::u8);
    const Expr first_tile = row_block * schedule_.block_rows;
    loop(first_tile, lesser(first_tile + schedule_.block_rows, row_tiles_.count()), [&](Expr tile) {
      const Pointer ahead = next + (tile - first_tile) * (chunks * advance);
      row_tiles_.specialise(tile, [&](const Exprs& rows) {
        const Sums sums = zeros(std::ssize(rows) * tile_.vectors);
        const LongSums long_sums(sums, chunks);
        loop(0, chunks, [&](Expr number) {
          loop(0, advance, cache_line_bytes,
               [&](Expr byte) { (ahead + number * advance + byte).prefetch(); });
          add_chunk(rows, number, saved(number), sums);
          long_sums.count(1);
        });
        long_sums.finish();
        spill(sums);
      });
      finish(row_tiles_.first_row(tile), row_tiles_.height(tile), columns);
    });
  }

  Sums zeros(int64_t count) const {
    Sums sums;
    while (std::ssize(sums) < count) sums.emplace_back(filled(DType::f32, tile_.lanes, 0));
    return sums;
  }

  /// From memory, the epilogue is a loop that is emitted once, whatever the tile's height.
  void spill(const Sums& sums) const {
    for (int i = 0; i < std::ssize(sums); ++i) (spill_ + i * tile_.lanes).store(sums[i]);
  }

  void for_each_chunk(const Columns& columns, bool prefetches,
                      const std::function<void(Expr number, const Chunk&)>& visit) const {
    const int share = panel_width * format_.bytes / block_chunks_;
    loop(0, blocks_, [&](Expr block) {
      std::vector<Pointer> starts = columns.panels;
      for (Pointer& start : starts) start = start + block * panel_width;
      for (int i = 0; i < block_chunks_; ++i) {
        for (const Pointer& start : starts)
          for (int byte = 0; prefetches && byte < share; byte += cache_line_bytes)
            (start.as(DType::u8) + (schedule_.prefetch_bytes + i * share + byte)).prefetch();
        visit(block * block_chunks_ + i, decoded(starts, i));
      }
    });
  }

  Chunk decoded(const std::vector<Pointer>& starts, int chunk) const {
    const auto row = [=, this](int vector) {
      return PanelRow(starts[vector * tile_.lanes / panel_width], vector * tile_.lanes % panel_width,
                      tile_.lanes);
    };
    const auto codes = [=, this](Expr index, int vector) {
      const auto step = static_cast<int>(*index.known());
      if (chunk_.bits == 8) {
        const Expr raised = row(vector).codes(chunk * RowChunk::numbers + 4 * step);
        return schedule_.has_signed_codes ? reinterpret(raised ^ 128, DType::i8) : raised;
      }
      const Expr pairs = regroup(row(vector).codes(chunk * RowChunk::numbers + 4 * (step / 2)), DType::u16);
      return reinterpret(step % 2 == 0 ? pairs & 255 : pairs >> 8, DType::i16);
    };
    const int first = chunk * chunk_.groups();
    return {codes, [=](int group, int vector) { return row(vector).scale(first + group); },
            [=](int group, int vector) { return row(vector).offset(first + group); },
            vectors_in(starts.size())};
  }

  /// A chunk in scratch is lines of four bytes a column: the codes of each step, the scales, any offsets.
  Pointer saved_at(Expr chunk, Expr line, int vector, DType dtype) const {
    return (kernel_.scratch(DType::u8) + chunk * schedule_.chunk_bytes +
            4 * (line * tile_.width() + vector * tile_.lanes))
        .as(dtype);
  }
  int scale_line(int group) const { return chunk_.groups() * group_steps_ + group; }
  int offset_line(int group) const { return scale_line(chunk_.groups()) + group; }
  DType code_type() const {
    return chunk_.bits == 16 ? DType::i16 : schedule_.has_signed_codes ? DType::i8 : DType::u8;
  }

  void save(Expr number, const Chunk& chunk) const {
    for (int vector = 0; vector < tile_.vectors; ++vector) {
      for (int step = 0; step < chunk_.groups() * group_steps_; ++step)
        saved_at(number, step, vector, code_type()).store(chunk.codes(step, vector));
      for (int group = 0; group < chunk_.groups(); ++group) {
        saved_at(number, scale_line(group), vector, DType::f32).store(chunk.scale(group, vector));
        if (format_.m)
          saved_at(number, offset_line(group), vector, DType::f32).store(chunk.offset(group, vector));
      }
    }
  }

  Chunk saved(Expr number) const {
    const auto load = [=, this](Expr line, int vector, DType dtype) {
      return saved_at(number, line, vector, dtype).load_in_order(tile_.lanes * 4 / size_of(dtype));
    };
    return {[=, this](Expr step, int vector) { return load(step, vector, code_type()); },
            [=, this](int group, int vector) { return load(scale_line(group), vector, DType::f32); },
            [=, this](int group, int vector) { return load(offset_line(group), vector, DType::f32); },
            tile_.vectors, true};
  }

  /// Without dot products, bytes multiply into i16, which must not saturate. Runs are as short as that takes.
  std::vector<Run> runs_of(int group) const {
    const int first = group * group_steps_;
    if (!sums_in_i16()) return {{first, group_steps_}};
    const int largest_pair = 2 * ((1 << format_.codes.bits()) - 1) * chunk_.largest();
    const int count = std::min<int>(std::bit_floor<unsigned>(INT16_MAX / largest_pair), group_steps_);
    std::vector<Run> runs;
    for (int step = 0; step < group_steps_; step += count) runs.push_back({first + step, count});
    return runs;
  }
  bool sums_in_i16() const { return code_type() == DType::u8 && !schedule_.dot_product; }

  void add_chunk(const Exprs& rows, Expr number, const Chunk& chunk, const Sums& totals) const {
    std::vector<Pointer> inputs;
    for (const Expr row : rows) inputs.push_back(kernel_.address(input_, {row, number * chunk_.bytes()}));
    for (int group = 0; group < chunk_.groups(); ++group)
      for (bool is_first = true; const Run& run : runs_of(group)) {
        const auto correction = [&](int row, DType dtype) {
          return (inputs[row].as(dtype) + (1 + group)).load_in_order();
        };
        const Exprs sums = integer_sums(inputs, chunk, run, [&](int row) {
          return is_first && !format_.m && !schedule_.has_signed_codes
                     ? splat(correction(row, DType::i32), tile_.lanes)
                     : filled(DType::i32, tile_.lanes, 0);
        });
        const bool adds_offset = is_first && format_.m;
        Exprs scales, offsets;
        for (int vector = 0; vector < chunk.vectors; ++vector) {
          scales.push_back(chunk.scale(group, vector));
          if (adds_offset) offsets.push_back(chunk.offset(group, vector));
        }
        for (int row = 0; row < std::ssize(rows); ++row) {
          const Expr row_scale = inputs[row].as(DType::f32).load_in_order();
          const Expr row_sum = adds_offset ? correction(row, DType::f32) : 0;
          for (int vector = 0; vector < chunk.vectors; ++vector) {
            const int i = row * chunk.vectors + vector;
            const Expr total =
                multiply_add(convert(sums[i], DType::f32) * row_scale, scales[vector], totals[i]);
            totals[i].set(adds_offset ? multiply_add(row_sum, offsets[vector], total) : total);
          }
        }
        is_first = false;
      }
  }

  /// For each row and vector, `start(row)` plus the run's products.
  Exprs integer_sums(const std::vector<Pointer>& inputs, const Chunk& chunk, const Run& run,
                     const std::function<Expr(int row)>& start) const {
    Sums sums;
    for (int row = 0; row < std::ssize(inputs); ++row) {
      const Expr initial = sums_in_i16() ? filled(DType::i16, 2 * tile_.lanes, 0) : start(row);
      for (int vector = 0; vector < chunk.vectors; ++vector) sums.emplace_back(initial);
    }
    const int unrolled = chunk.is_in_scratch ? run.count / schedule_.trips_in_a_run : run.count;
    loop(run.first, run.first + run.count, unrolled, [&](Expr first) {
      for (int i = 0; i < unrolled; ++i) add_step(inputs, chunk, first + i, sums);
    });
    Exprs totals(sums.begin(), sums.end());
    for (int i = 0; sums_in_i16() && i < std::ssize(totals); ++i)
      totals[i] = add_pairs(totals[i]) + start(i / chunk.vectors);
    return totals;
  }

  void add_step(const std::vector<Pointer>& inputs, const Chunk& chunk, Expr step, const Sums& sums) const {
    Exprs codes;
    for (int vector = 0; vector < chunk.vectors; ++vector) codes.push_back(chunk.codes(step, vector));
    for (auto sum = sums.begin(); const Pointer& input : inputs) {
      const Expr word = ((input + chunk_.header_bytes()).as(DType::i32) + step).load_in_order();
      const Expr integers = regroup(splat(word, tile_.lanes), chunk_.integers());
      for (const Expr columns : codes) {
        sum->set(schedule_.dot_product ? add_products(*schedule_.dot_product, *sum, columns, integers)
                 : schedule_.has_signed_codes
                     ? in_register(*sum + add_pairs(multiply_signed_pairs(columns, integers)))
                     : in_register(*sum + multiply_pairs(columns, integers)));
        ++sum;
      }
    }
  }

  void finish(Expr first_row, Expr rows, const Columns& columns) const {
    const int64_t width = std::ssize(columns.panels) * panel_width;
    const Expr count =
        known_remainder(columns_, width) == 0 ? Expr(width) : lesser(Expr(columns_) - columns.first, width);
    loop(0, rows, [&](Expr row) {
      vector_loop(
          0, count, tile_.lanes,
          [&](Expr column, const Lanes& lanes) {
            kernel_.finish({{first_row + row, columns.first + column}, 1, lanes},
                           (spill_ + row * tile_.width() + column).load({tile_.lanes}));
          },
          known_remainder(columns_, tile_.lanes) == 0 ? std::optional<int64_t>(0) : std::nullopt);
    });
  }

  Kernel& kernel_;
  const BlockProductSchedule& schedule_;
  const RegisterTile& tile_;
  StridedOperand input_, weights_;
  RowChunk chunk_;
  const BlockFormat& format_;
  Dim rows_, columns_, panels_, blocks_;
  int block_chunks_, group_steps_;
  EvenTiles row_tiles_;
  Pointer spill_;
};

}  // namespace

template <>
void emit_family(Kernel& kernel, const BlockProductSchedule& schedule) {
  BlockProduct(kernel, schedule).emit();
}

}  // namespace kiln::emit
