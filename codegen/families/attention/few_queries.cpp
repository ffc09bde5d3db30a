// Attention of a few queries, with a running softmax. Keys and values are read in place, a vector at a time.
// A vector of scores has those of each query for one key, and then for the next.
//
//   for each tile of queries:
//     for each run of keys:
//       for each block of the run: score it against the tile's queries, exponentiate, add the values
//       if there are several runs: move the sums into those of the earlier runs
//     for each query: divide by its total and apply the epilogue

#include "kiln/codegen/families/attention/few_queries.h"

#include <bit>
#include <cmath>

#include "kiln/codegen/body/attention_head.h"
#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/families/tile.h"
#include "kiln/codegen/math/functions.h"

namespace kiln::emit {
namespace {

/// Lane `i` of the result is the sum of the lanes of vector `i`.
Expr sum_of_each(Exprs vectors) {
  std::vector<int> even, odd;
  for (int i = 0; i < 2 * std::ssize(vectors); ++i) (i % 2 == 0 ? even : odd).push_back(i);
  for (size_t count = vectors.size() / 2; count > 0; count /= 2)
    for (size_t i = 0; i < count; ++i) {
      const Expr first = pick_lanes(vectors[2 * i], vectors[2 * i + 1], even);
      vectors[i] = first + pick_lanes(vectors[2 * i], vectors[2 * i + 1], odd);
    }
  return vectors.front();
}

class FewQueries {
 public:
  /// For the tile of queries from `first_query` on. Rows past the last query repeat it.
  FewQueries(const Kernel& kernel, const FewQueriesSchedule& schedule, const AttentionHead& head,
             Expr first_query)
      : kernel_(kernel),
        schedule_(schedule),
        tile_(schedule.tile),
        head_(head),
        keys_(kernel.anchor().operand(1)),
        values_(kernel.anchor().operand(2)),
        query_count_(head.query_count()),
        depth_(keys_->shape().back().constant()),
        width_(values_->shape().back().constant()),
        slots_(static_cast<int>(std::bit_ceil<unsigned>(tile_.rows))),
        queries_(Pointer::on_stack(DType::f32, tile_.rows * depth_)),
        scores_(Pointer::on_stack(DType::f32, schedule_.block_keys * slots_)),
        first_query_(first_query) {}

  void emit() const {
    start();
    const RunningSums recent = no_sums();
    const int64_t run_keys = schedule_.run_keys;
    const Expr begin = head_.first_seen_by(first_query_), end = head_.end_seen_by(query(tile_.rows - 1));
    if (provably_at_most(head_.op().most_keys_seen(keys_->shape().end()[-2]), run_keys)) {
      add_keys(recent, begin, end);
      return finish(recent);
    }
    const RunningSums earlier = no_sums();
    loop(begin, end, run_keys, [&](Expr first) {
      add_keys(recent, first, lesser(first + run_keys, end));
      end_run(recent, earlier);
    });
    finish(earlier);
  }

 private:
  /// The sums of weighted values and of weights, both relative to the largest score so far.
  struct RunningSums {
    Pointer sums;
    Var largest, total;
  };

  RunningSums no_sums() const {
    const Pointer sums = Pointer::on_stack(DType::f32, tile_.rows * width_);
    loop(0, tile_.rows * width_, tile_.lanes, [&](Expr at) { (sums + at).store(repeated(0)); });
    return {sums, Var(repeated(-HUGE_VAL)), Var(repeated(0))};
  }

  void add_keys(const RunningSums& state, Expr begin, Expr end) const {
    loop(begin, end, schedule_.block_keys, [&](Expr first) {
      const Expr count = lesser(end - first, schedule_.block_keys);
      const Expr most = over_keys(score(first, count, state.largest), greater);
      const Expr shift = shift_for(most), correction = correction_for(state.largest, most);
      const Var total(repeated(0));
      loop(0, count * slots_, tile_.lanes, [&](Expr at) {
        const Expr weights = exp_of_nonpositive((scores_ + at).load({tile_.lanes}) - shift);
        (scores_ + at).store(weights);
        total.set(total + weights);
      });
      state.largest.set(most);
      state.total.set(multiply_add(state.total, correction, total));
      add_values(state.sums, first, count, correction);
    });
  }

  void end_run(const RunningSums& recent, const RunningSums& earlier) const {
    const Expr correction = correction_for(earlier.largest, recent.largest);
    for (int row = 0; row < tile_.rows; ++row)
      loop(row * width_, (row + 1) * width_, tile_.lanes, [&](Expr at) {
        const Pointer from = recent.sums + at, to = earlier.sums + at;
        to.store(multiply_add(to.load({tile_.lanes}), lane(correction, row), from.load({tile_.lanes})));
        from.store(repeated(0));
      });
    earlier.total.set(multiply_add(earlier.total, correction, recent.total));
    earlier.largest.set(recent.largest);
    recent.total.set(0);
  }

  Expr repeated(double value) const { return filled(DType::f32, tile_.lanes, value); }
  Expr load(const Value* keys_or_values, Expr key, Expr column) const {
    return kernel_.evaluate(keys_or_values, head_.at_key(key, column, {tile_.lanes}));
  }

  Expr query(Expr row) const { return lesser(first_query_ + row, query_count_ - 1); }

  /// Adds the biases to a vector of scores, and hides the keys that a causal query cannot see.
  Expr masked(Expr scores, const Exprs& keys) const {
    const auto in_each_lane = [&](const std::function<Expr(Expr query, Expr key)>& element) {
      Exprs elements;
      for (int i = 0; i < tile_.lanes; ++i)
        elements.push_back(element(query(std::min(i % slots_, tile_.rows - 1)), keys[i / slots_]));
      return vector_of(elements);
    };
    for (const Value* operand : head_.biases())
      scores = scores + in_each_lane([&](Expr query, Expr key) {
                 return kernel_.address(StridedOperand(operand), head_.at(query, key).index).load();
               });
    if (!head_.op().causal || tile_.rows == 1) return scores;
    const Expr distances =
        in_each_lane([&](Expr query, Expr key) { return convert(key - query, DType::i32); });
    return select(head_.is_seen_at(distances), scores, -HUGE_VAL);
  }

  /// Combines the lanes that belong to one query, and gives each of them the result.
  Expr over_keys(Expr scores, const std::function<Expr(Expr, Expr)>& combine) const {
    return combine_neighbours(scores, combine, slots_, tile_.lanes);
  }

  void start() const {
    const StridedOperand queries(kernel_.anchor().operand(0));
    loop(0, tile_.rows, [&](Expr row) {
      loop(0, depth_, tile_.lanes, [&](Expr column) {
        (queries_ + row * depth_ + column)
            .store(kernel_.address(queries, head_.at(query(row), column).index).load({tile_.lanes}) *
                   head_.scale_of_queries());
      });
    });
  }

  /// Fills `scores_` for a block of keys, and gives each lane's largest score so far.
  Expr score(Expr first, Expr count, Expr largest) const {
    const int keys_in_vector = tile_.lanes / slots_;
    const Var most(largest);
    loop(0, count, keys_in_vector, [&](Expr key) {
      Exprs products(tile_.lanes, repeated(0)), keys;
      for (int i = 0; i < keys_in_vector; ++i) {
        const Expr row = keys.emplace_back(first + lesser(key + i, count - 1));
        // Between two tokens, the weights push a cache of keys and values out to memory.
        prefetch_row(kernel_, values_, head_.at_key(row, 0));
        prefetch_row(kernel_, keys_, head_.at_key(row + schedule_.prefetch_keys, 0));
        for (int64_t column = 0; column < depth_; column += tile_.lanes) {
          const Expr elements = load(keys_, row, column);
          for (int query = 0; query < tile_.rows; ++query) {
            Expr& sum = products[i * slots_ + query];
            sum = multiply_add((queries_ + (query * depth_ + column)).load({tile_.lanes}), elements, sum);
          }
        }
      }
      const Expr scores = select(Lanes{tile_.lanes, (count - key) * slots_}.mask(),
                                 masked(head_.scores_of(sum_of_each(products)), keys), -HUGE_VAL);
      (scores_ + key * slots_).store(scores);
      most.set(greater(scores, most));
    });
    return most;
  }

  void add_values(Pointer totals, Expr first, Expr count, Expr correction) const {
    loop(0, width_, tile_.width(), [&](Expr column) {
      const TileSums sums(tile_.rows, tile_.vectors, [&](int, int) { return repeated(0); });
      loop(0, count, [&](Expr key) {
        Exprs values;
        for (int vector = 0; vector < tile_.vectors; ++vector)
          values.push_back(load(values_, first + key, column + vector * tile_.lanes));
        sums.add_product(
            ProductInstruction::plain(DType::f32), [&](int row) { return scores_ + key * slots_ + row; },
            values);
      });
      sums.for_each([&](int row, int vector, Expr sum) {
        const Pointer total = totals + column + (row * width_ + vector * tile_.lanes);
        total.store(multiply_add(total.load({tile_.lanes}), lane(correction, row), sum));
      });
    });
  }

  void finish(const RunningSums& state) const {
    const Expr totals = over_keys(state.total, std::plus{});
    loop(0, lesser(Expr(query_count_) - first_query_, tile_.rows), [&](Expr row) {
      const auto ending = head_.ending(first_query_ + row, lane(state.largest, row), lane(totals, row));
      loop(0, width_, tile_.lanes, [&](Expr column) {
        kernel_.finish(head_.at(first_query_ + row, column, {tile_.lanes}),
                       ending((state.sums + row * width_ + column).load({tile_.lanes})));
      });
    });
  }

  const Kernel& kernel_;
  const FewQueriesSchedule& schedule_;
  const RegisterTile& tile_;
  const AttentionHead& head_;
  const Value *keys_, *values_;
  Dim query_count_;
  int64_t depth_, width_;
  int slots_;  // lanes for each key: the queries, rounded up to a power of two
  Pointer queries_, scores_;
  Expr first_query_;
};

}  // namespace

void attend_few_queries(const Kernel& kernel, const FewQueriesSchedule& schedule, Expr batch) {
  const AttentionHead head(kernel, batch);
  const bool is_one_tile = schedule.most_queries <= schedule.tile.rows;
  loop(0, is_one_tile ? Dim(1) : head.query_count(), schedule.tile.rows,
       [&](Expr first_query) { FewQueries(kernel, schedule, head, first_query).emit(); });
}

void prefetch_row(const Kernel& kernel, const Value* keys_or_values, const Position& at) {
  const StridedOperand matrix(keys_or_values);
  const Pointer start = kernel.address(matrix, at.index);
  if (matrix.map.strides.back() != 1) return;
  loop(0, matrix.map.shape.back() * size_of(start.dtype()), cache_line_bytes,
       [&](Expr byte) { (start.as(DType::u8) + byte).prefetch(); });
}

template <>
void emit_family(Kernel& kernel, const FewQueriesSchedule& schedule) {
  kernel.for_each_item([&](Expr item) { attend_few_queries(kernel, schedule, item); });
}

}  // namespace kiln::emit
