// Attention's products in pairs of i16.
//
// Queries and keys are scaled by their lengths, as the operands of a matmul are. Weights are scaled by the
// largest of their block, so that a sink elsewhere takes none of their digits. Each column of the block's
// values is scaled by the sum of its magnitudes, which keeps its products with any such weights in 32 bits.

#include <cmath>

#include "kiln/codegen/body/attention_head.h"
#include "kiln/codegen/families/attention/products.h"
#include "kiln/codegen/families/row_rounding.h"
#include "kiln/codegen/math/functions.h"
#include "kiln/support/integer_shifter.h"

namespace kiln::emit {
namespace {

constexpr double largest_weight = 16'383, magnitude_of_values = 130'000;

/// Rounds two vectors, each times a factor, into the halves of one.
Expr word_of(Expr first, Expr second, Expr factor) {
  const auto bits = [&](Expr x) { return reinterpret(multiply_add(x, factor, integer_shifter), DType::u32); };
  return (bits(first) & 0xffff) | bits(second) << 16;
}

class I16Products final : public AttentionProducts {
 public:
  I16Products(const KeyBlock& block, const AttentionSchedule& schedule, Pointer room)
      : block_(block),
        tile_(block.tile),
        instruction_(*schedule.instruction),
        unroll_(schedule.unroll),
        depth_(block.depth.constant()),
        width_(ceil_div(block.width, tile_.lanes).constant() * tile_.lanes),
        value_steps_(room),
        values_((value_steps_ + width_).as(DType::u32)),
        keys_(values_ + width_ * ceil_div(schedule.block_keys, 2)),
        weight_steps_(Pointer::on_stack(DType::f32, tile_.width())) {}

  /// The words replace the first rows, and the steps follow the last.
  void take_queries(Pointer queries, Expr vector) const override {
    const auto query = [&](Expr d) { return block_.load(queries, d, vector); };
    const Var squares(filled(DType::f32, tile_.lanes, 0)), largest(filled(DType::i32, tile_.lanes, 0));
    loop(0, depth_, [&](Expr d) {
      squares.set(multiply_add(query(d), query(d), squares));
      largest.set(greater(largest, magnitude_bits(query(d))));
    });
    const Expr step = step_for_i16({.length = RoundRows::length_of_weights}, depth_, squares,
                                   [&] { return largest.get(); });
    const Expr inverse = 1 / step;
    loop(0, depth_ / 2, [&](Expr pair) {
      block_.at(queries, pair, vector)
          .as(DType::u32)
          .store(word_of(query(2 * pair), query(2 * pair + 1), inverse));
    });
    block_.at(queries, depth_, vector).store(step);
  }

  void take_block(Expr count, Expr in_whole_tiles) const override {
    round_rows({}, depth_, block_.keys, in_whole_tiles, keys_.as(DType::i16));
    // Lanes past the last column read the next row, and are never used.
    const int lanes = width_ % (2 * tile_.lanes) == 0 ? 2 * tile_.lanes : tile_.lanes;
    loop(0, width_, lanes, [&](Expr column) {
      const auto for_each_pair = [&](const std::function<void(Expr, Expr, Expr)>& visit) {
        const auto value = [&](Expr key) {
          return (block_.values + key * block_.width + column).load({lanes});
        };
        loop(0, (count + 1) >> 1,
             [&](Expr pair) { visit(pair, value(2 * pair), value(lesser(2 * pair + 1, count - 1))); });
      };
      const Var by_sum(filled(DType::f32, lanes, RoundRows::least_step)),
          largest(filled(DType::f32, lanes, 0));
      for_each_pair([&](Expr, Expr first, Expr second) {
        constexpr double share = 1 / magnitude_of_values;
        by_sum.set(by_sum + multiply_add(abs(first), share, abs(second) * share));
        largest.set(greater(largest, greater(abs(first), abs(second))));
      });
      const Expr step = greater(largest * (1.0 / INT16_MAX), by_sum), inverse = 1 / step;
      (value_steps_ + column).store(step);
      for_each_pair([&](Expr pair, Expr first, Expr second) {
        (values_ + pair * width_ + column).store(word_of(first, second, inverse));
      });
    });
  }

  Exprs with_keys(Pointer queries, Expr first_key) const override {
    const int64_t pairs = depth_ / 2;
    const auto key = [&](int row) { return keys_ + first_key * (pairs + 1) + row * (pairs + 1); };
    return multiply(
        tile_.rows, pairs, [&](int row, Expr pair) { return key(row) + pair; }, queries,
        [&](int row) { return reinterpret((key(row) + pairs).load() << 16, DType::f32); },
        block_.at(queries, depth_, 0));
  }

  /// The words replace the first rows of scores.
  Expr weigh(Expr count, Expr vector, Expr largest_of_block, Expr largest) const override {
    const Expr shift = shift_for(largest_of_block), factor = correction_for(largest_of_block, largest);
    const auto weight = [&](Expr key) {
      return rough_exp_of_nonpositive(block_.load(block_.scores, key, vector) - shift);
    };
    block_.at(block_.scores, count, vector).store(filled(DType::f32, tile_.lanes, -HUGE_VAL));
    const Var total(filled(DType::f32, tile_.lanes, 0));
    loop(0, (count + 1) >> 1, [&](Expr pair) {
      const Expr first = weight(2 * pair), second = weight(2 * pair + 1);
      block_.at(block_.scores, pair, vector).as(DType::u32).store(word_of(first, second, largest_weight));
      total.set(total + (first + second));
    });
    block_.at(weight_steps_, 0, vector).store(factor * (1 / largest_weight));
    return total * factor;
  }

  Exprs with_values(Expr count, const Exprs& columns) const override {
    return multiply(
        std::ssize(columns), (count + 1) >> 1,
        [&](int row, Expr pair) { return values_ + pair * width_ + columns[row]; }, block_.scores,
        [&](int row) { return (value_steps_ + columns[row]).load(); }, weight_steps_);
  }

 private:
  /// One word for each row, times words for all the queries, and then times the steps of both.
  Exprs multiply(int rows, Expr pairs, const std::function<Pointer(int row, Expr pair)>& word,
                 Pointer of_queries, const std::function<Expr(int row)>& step,
                 Pointer steps_of_queries) const {
    const TileSums sums(rows, tile_.vectors, [&](int, int) { return filled(DType::i32, tile_.lanes, 0); });
    unrolled_loop(pairs, unroll_, [&](Expr pair) {
      Exprs vectors;
      for (int vector = 0; vector < tile_.vectors; ++vector)
        vectors.push_back(load_operand(instruction_, block_.at(of_queries, pair, vector), tile_.lanes));
      sums.add_product(instruction_, [&](int row) { return word(row, pair); }, vectors);
    });
    Exprs products;
    sums.for_each([&](int row, int vector, Expr sum) {
      products.push_back(convert(sum, DType::f32) * step(row) * block_.load(steps_of_queries, 0, vector));
    });
    return products;
  }

  const KeyBlock& block_;
  const RegisterTile& tile_;
  const ProductInstruction& instruction_;
  int unroll_;
  int64_t depth_, width_;  // the second in whole vectors
  Pointer value_steps_, values_, keys_, weight_steps_;
};

}  // namespace

std::unique_ptr<AttentionProducts> products_of_i16(const KeyBlock& block, const AttentionSchedule& schedule,
                                                   Pointer room) {
  return std::make_unique<I16Products>(block, schedule, room);
}

}  // namespace kiln::emit
