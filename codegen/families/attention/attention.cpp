// Attention with a running softmax, computed transposed: each lane is one query. Softmax then needs no
// arithmetic across lanes, and keys and values are read a scalar at a time, so neither needs transposing.
//
//   for each run of keys:
//     for each block of the run, and each tile of queries: score, exponentiate, add the values
//     if there are several runs: move each tile's sums into those of the earlier runs
//   for each tile: divide by the totals and apply the epilogue

#include <cmath>

#include "kiln/codegen/body/attention_head.h"
#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/families/attention/few_queries.h"
#include "kiln/codegen/families/attention/products.h"

namespace kiln::emit {
namespace {

class ManyQueries {
 public:
  ManyQueries(const Kernel& kernel, const AttentionSchedule& schedule, Expr batch)
      : kernel_(kernel),
        schedule_(schedule),
        tile_(schedule.tile),
        head_(kernel, batch),
        queries_(kernel.anchor().operand(0)),
        row_axis_(kernel.anchor().result()->rank() - 2),
        query_count_(head_.query_count()),
        depth_(queries_.map.shape.back()),
        width_(kernel.anchor().result()->shape().back()),
        dtype_(compute_type(queries_.base->dtype())),
        block_(locate_block()),
        products_(schedule.instruction
                      ? products_of_i16(block_, schedule, block_.values + width_ * schedule.block_keys)
                      : products_of_floats(block_, schedule)) {}

  /// For one block of the queries.
  void attend(Expr block) const {
    const Expr first_tile = block * schedule_.query_tiles;
    const Expr tiles =
        lesser(schedule_.query_tiles, Expr(ceil_div(query_count_, tile_.width())) - first_tile);
    const auto for_each_tile = [&](const std::function<void(const QueryTile&)>& visit) {
      loop(0, tiles, [&](Expr i) { visit(locate((first_tile + i) * tile_.width(), i)); });
    };
    for_each_tile([&](const QueryTile& tile) { start(tile); });
    const Expr begin_key = head_.first_seen_by(first_tile * tile_.width()),
               end_key = head_.end_seen_by((first_tile + tiles) * tile_.width() - 1);
    const auto add_keys = [&](Expr begin, Expr end) {
      loop(begin, end, schedule_.block_keys, [&](Expr first_key) {
        fetch_block(first_key, lesser(end - first_key, schedule_.block_keys));
        for_each_tile([&](const QueryTile& tile) { add_block(tile, first_key); });
      });
    };
    if (schedule_.has_runs)
      loop(begin_key, end_key, schedule_.run_keys, [&](Expr first_key) {
        add_keys(first_key, lesser(first_key + schedule_.run_keys, end_key));
        when(has_runs(), [&] { for_each_tile([&](const QueryTile& tile) { end_run(tile); }); });
      });
    else
      add_keys(begin_key, end_key);
    for_each_tile([&](const QueryTile& tile) { finish(tile); });
  }

 private:
  KeyBlock locate_block() const {
    const Pointer scores = kernel_.scratch(dtype_) + schedule_.query_tiles * schedule_.tile_scratch;
    const Pointer keys = scores + (schedule_.block_keys + tile_.rows) * tile_.width();
    return {tile_, depth_, width_, scores, keys, keys + depth_ * schedule_.block_keys};
  }

  /// The sums of weighted values and of weights, both relative to the largest score so far.
  struct RunningSums {
    Pointer sums, largest, total;
  };

  /// A tile's state in scratch. Each row of it holds one element for each query.
  struct QueryTile {
    Expr first;
    Pointer queries;
    RunningSums recent;
    RunningSums earlier;  // of the runs before this one, if there are several
  };

  RunningSums running_sums(Pointer sums) const {
    const Pointer largest = sums + (width_ + tile_.lanes) * tile_.width();
    return {sums, largest, largest + tile_.width()};
  }

  QueryTile locate(Expr first_query, Expr slot) const {
    const Pointer queries = kernel_.scratch(dtype_) + slot * schedule_.tile_scratch;
    const RunningSums recent = running_sums(queries + (depth_ + tile_.lanes) * tile_.width());
    return {first_query, queries, recent, running_sums(recent.total + tile_.width())};
  }

  Expr has_runs() const {
    return schedule_.has_runs ? head_.key_count() > schedule_.run_keys : convert(0, DType::boolean);
  }

  void add_block(const QueryTile& tile, Expr first_key) const {
    const Expr count = lesser(head_.end_seen_by(last_of(tile)) - first_key, schedule_.block_keys);
    when((count > 0) & (first_key + count > head_.first_seen_by(tile.first)), [&] {
      add_values(tile.recent, count, exponentiate(tile.recent, count, score(tile, first_key, count)));
    });
  }

  Pointer at(Pointer rows, Expr row, Expr vector) const { return block_.at(rows, row, vector); }
  Expr load(Pointer rows, Expr row, Expr vector) const { return block_.load(rows, row, vector); }
  Expr repeated(double value) const { return filled(dtype_, tile_.lanes, value); }
  Expr last_of(const QueryTile& tile) const { return tile.first + (tile_.width() - 1); }

  /// In place, one head's rows lie far apart and compete for the same cache sets. The last key repeats
  /// up to a whole tile.
  void fetch_block(Expr first_key, Expr count) const {
    const Expr in_whole_tiles = split_index(count + (tile_.rows - 1), tile_.rows).first * tile_.rows;
    loop(0, in_whole_tiles, [&](Expr row) {
      const Expr key = first_key + lesser(row, count - 1);
      const auto copy_row = [&](const Value* from, Pointer block) {
        const Dim length = from->shape().back();
        prefetch_row(kernel_, from, head_.at_key(key + schedule_.prefetch_keys, 0));
        vector_loop(
            0, length, tile_.lanes,
            [&](Expr column, const Lanes& lanes) {
              (block + row * length + column)
                  .store(kernel_.evaluate(from, head_.at_key(key, column, lanes)), lanes);
            },
            known_remainder(length, tile_.lanes));
      };
      copy_row(kernel_.anchor().operand(1), block_.keys);
      copy_row(kernel_.anchor().operand(2), block_.values);
    });
    products_->take_block(count, in_whole_tiles);
  }

  /// Transposes and scales the queries. Lanes past the last query repeat it.
  void start(const QueryTile& tile) const {
    loop(0, tile_.vectors, [&](Expr vector) {
      vector_loop(
          0, depth_, tile_.lanes,
          [&](Expr column, const Lanes& lanes) {
            Exprs rows;
            for (int i = 0; i < tile_.lanes; ++i) {
              const Expr query = lesser(tile.first + vector * tile_.lanes + i, query_count_ - 1);
              const Expr row = kernel_.address(queries_, head_.at(query, column).index)
                                   .load(lanes, queries_.map.strides.back());
              rows.push_back(splat(row * head_.scale_of_queries(), tile_.lanes));
            }
            rows = transpose(rows);
            for (int i = 0; i < tile_.lanes; ++i) at(tile.queries, column + i, vector).store(rows[i]);
          },
          known_remainder(depth_, tile_.lanes));
      products_->take_queries(tile.queries, vector);
      clear(tile.recent, vector);
      when(has_runs(), [&] { clear(tile.earlier, vector); });
    });
  }

  void clear(const RunningSums& state, Expr vector) const {
    loop(0, width_, [&](Expr row) { at(state.sums, row, vector).store(repeated(0)); });
    at(state.largest, 0, vector).store(repeated(-HUGE_VAL));
    at(state.total, 0, vector).store(repeated(0));
  }

  void end_run(const QueryTile& tile) const {
    loop(0, tile_.vectors, [&](Expr vector) {
      const Expr largest = load(tile.recent.largest, 0, vector);
      const Expr correction = correction_for(load(tile.earlier.largest, 0, vector), largest);
      const auto move = [&](Pointer recent, Pointer earlier, Expr row) {
        at(earlier, row, vector)
            .store(multiply_add(load(earlier, row, vector), correction, load(recent, row, vector)));
        at(recent, row, vector).store(repeated(0));
      };
      loop(0, width_, [&](Expr row) { move(tile.recent.sums, tile.earlier.sums, row); });
      move(tile.recent.total, tile.earlier.total, 0);
      at(tile.earlier.largest, 0, vector).store(largest);
    });
  }

  /// Fills the block's scores, and gives each query's largest.
  Pointer score(const QueryTile& tile, Expr first_key, Expr count) const {
    // In memory, to leave the registers to the sums.
    const Pointer largest = Pointer::on_stack(dtype_, tile_.width());
    for (int vector = 0; vector < tile_.vectors; ++vector) at(largest, 0, vector).store(repeated(-HUGE_VAL));
    loop(0, count, tile_.rows, [&](Expr first_row) {
      Exprs keys;
      for (int row = 0; row < tile_.rows; ++row)
        keys.push_back(lesser(first_key + first_row + row, head_.key_count() - 1));
      const Exprs sums = products_->with_keys(tile.queries, first_row);
      const auto keep = [&](bool hides_some) {
        Exprs most;
        for_each_of(sums, [&](int row, int vector, Expr products) {
          // Were the sum to start from a large bias, each of its terms would be rounded away.
          Expr score = head_.scores_of(products);
          for (const Value* operand : head_.biases())
            score = score + bias(StridedOperand(operand), tile, keys[row], vector);
          if (hides_some)
            score = select(is_visible(tile, first_key + first_row + row, vector), score, -HUGE_VAL);
          at(block_.scores, first_row + row, vector).store(score);
          if (row == 0) most.push_back(load(largest, 0, vector));
          most[vector] = greater(score, most[vector]);
        });
        for (int vector = 0; vector < tile_.vectors; ++vector) at(largest, 0, vector).store(most[vector]);
      };
      // Within a band, it is enough to look at two corners.
      const Expr key = first_key + first_row;
      when(
          head_.is_seen_at(key + (tile_.rows - 1) - tile.first) & head_.is_seen_at(key - last_of(tile)),
          [&] { keep(false); }, [&] { keep(true); });
    });
    return largest;
  }

  void for_each_of(const Exprs& sums, const std::function<void(int row, int vector, Expr sum)>& visit) const {
    for (int i = 0; i < std::ssize(sums); ++i) visit(i / tile_.vectors, i % tile_.vectors, sums[i]);
  }

  Expr is_visible(const QueryTile& tile, Expr key, int vector) const {
    const Expr distance = convert(key - (tile.first + vector * tile_.lanes), DType::i32);
    return head_.is_seen_at(distance - lane_numbers(tile_.lanes, DType::i32));
  }

  /// The queries of a vector that exist.
  Lanes lanes_from(Expr query) const {
    const bool is_whole = known_remainder(query_count_, tile_.width()) == 0;
    return is_whole ? Lanes{tile_.lanes} : Lanes{tile_.lanes, Expr(query_count_) - query};
  }

  Expr bias(const StridedOperand& bias, const QueryTile& tile, Expr key, int vector) const {
    const Expr query = tile.first + vector * tile_.lanes;
    return splat(kernel_.address(bias, head_.at(query, key).index)
                     .load(lanes_from(query), bias.map.strides[row_axis_]),
                 tile_.lanes);
  }

  /// Turns scores into weights relative to the new maximum; gives the factor that earlier sums need.
  Pointer exponentiate(const RunningSums& state, Expr count, Pointer largest) const {
    const Pointer corrections = Pointer::on_stack(dtype_, tile_.width());
    loop(0, tile_.vectors, [&](Expr vector) {
      const Expr of_block = load(largest, 0, vector), earlier = load(state.largest, 0, vector);
      const Expr most = greater(of_block, earlier), total = products_->weigh(count, vector, of_block, most);
      const Expr correction = correction_for(earlier, most);
      at(state.total, 0, vector).store(multiply_add(load(state.total, 0, vector), correction, total));
      at(state.largest, 0, vector).store(most);
      at(corrections, 0, vector).store(correction);
    });
    return corrections;
  }

  void add_values(const RunningSums& state, Expr count, Pointer corrections) const {
    const EvenTiles columns(width_, tile_.rows);
    loop(0, columns.count(), [&](Expr column_tile) {
      columns.specialise(column_tile, [&](const Exprs& rows) {
        for_each_of(products_->with_values(count, rows), [&](int row, int vector, Expr sum) {
          // A low tile repeats its last row, which must be added only once.
          when(row == 0 || width_.is_constant() ? Expr(1) : rows[row] > rows[row - 1], [&] {
            at(state.sums, rows[row], vector)
                .store(multiply_add(load(state.sums, rows[row], vector), load(corrections, 0, vector), sum));
          });
        });
      });
    });
  }

  /// Divides by the totals, transposes back and applies the epilogue.
  void finish(const QueryTile& tile) const {
    const Pointer square = Pointer::on_stack(dtype_, tile_.lanes * tile_.lanes);
    const RunningSums state = running_sums(tile.earlier.sums.or_else(has_runs(), tile.recent.sums));
    loop(0, tile_.vectors, [&](Expr vector) {
      const Expr first = tile.first + vector * tile_.lanes;
      // A vector past the last query still needs a place to read its sinks from.
      const auto ending = head_.ending(lesser(first, query_count_ - 1), load(state.largest, 0, vector),
                                       load(state.total, 0, vector), lanes_from(first));
      vector_loop(
          0, width_, tile_.lanes,
          [&](Expr column, const Lanes& lanes) {
            Exprs rows;
            for (int i = 0; i < tile_.lanes; ++i)
              rows.push_back(ending(load(state.sums, column + i, vector)));
            rows = transpose(rows);
            for (int i = 0; i < tile_.lanes; ++i) (square + i * tile_.lanes).store(rows[i]);
            loop(0, lesser(Expr(query_count_) - first, tile_.lanes), [&](Expr i) {
              kernel_.finish(head_.at(first + i, column, lanes),
                             (square + i * tile_.lanes).load({tile_.lanes}));
            });
          },
          known_remainder(width_, tile_.lanes));
    });
  }

  const Kernel& kernel_;
  const AttentionSchedule& schedule_;
  const RegisterTile& tile_;
  AttentionHead head_;
  StridedOperand queries_;
  int64_t row_axis_;
  Dim query_count_, depth_, width_;
  DType dtype_;
  KeyBlock block_;
  std::unique_ptr<AttentionProducts> products_;
};

/// So few queries are one block, and an item is then a batch.
void attend_by_count(const Kernel& kernel, const AttentionSchedule& schedule, Expr item,
                     std::span<const FewQueriesSchedule> for_few) {
  if (for_few.empty()) {
    const auto [batch, block] = split_index(item, schedule.query_blocks);
    return ManyQueries(kernel, schedule, batch).attend(block);
  }
  when(
      Expr(kernel.anchor().result()->shape().end()[-2]) <= for_few.front().most_queries,
      [&] { attend_few_queries(kernel, for_few.front(), item); },
      [&] { attend_by_count(kernel, schedule, item, for_few.subspan(1)); });
}

}  // namespace

template <>
void emit_family(Kernel& kernel, const AttentionSchedule& schedule) {
  kernel.for_each_item([&](Expr item) { attend_by_count(kernel, schedule, item, schedule.for_few_queries); });
}

}  // namespace kiln::emit
