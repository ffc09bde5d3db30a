#include "kiln/codegen/body/attention_head.h"
#include "kiln/codegen/families/attention/products.h"
#include "kiln/codegen/math/functions.h"

namespace kiln::emit {
namespace {

class FloatProducts final : public AttentionProducts {
 public:
  FloatProducts(const KeyBlock& block, int unroll) : block_(block), unroll_(unroll) {}

  Exprs with_keys(Pointer queries, Expr first_key) const override {
    const TileSums sums(block_.tile.rows, block_.tile.vectors, [&](int, int) { return zeros(); });
    unrolled_loop(block_.depth, unroll_, [&](Expr d) {
      sums.add_product(
          [&](int row) { return block_.keys + first_key * block_.depth + block_.depth * row + d; },
          [&](int vector) { return block_.at(queries, d, vector); });
    });
    return {sums.all().begin(), sums.all().end()};
  }

  Expr weigh(Expr count, Expr vector, Expr /*largest_of_block*/, Expr largest) const override {
    const Expr shift = shift_for(largest);
    const Var total(zeros());
    loop(0, count, [&](Expr key) {
      const Expr weight = exp_of_nonpositive(block_.load(block_.scores, key, vector) - shift);
      block_.at(block_.scores, key, vector).store(weight);
      total.set(total + weight);
    });
    return total;
  }

  Exprs with_values(Expr count, const Exprs& columns) const override {
    const TileSums sums(std::ssize(columns), block_.tile.vectors, [&](int, int) { return zeros(); });
    unrolled_loop(count, unroll_, [&](Expr key) {
      sums.add_product([&](int row) { return block_.values + key * block_.width + columns[row]; },
                       [&](int vector) { return block_.at(block_.scores, key, vector); });
    });
    return {sums.all().begin(), sums.all().end()};
  }

 private:
  Expr zeros() const { return filled(block_.scores.dtype(), block_.tile.lanes, 0); }

  const KeyBlock& block_;
  int unroll_;
};

}  // namespace

std::unique_ptr<AttentionProducts> products_of_floats(const KeyBlock& block,
                                                      const AttentionSchedule& schedule) {
  return std::make_unique<FloatProducts>(block, schedule.unroll);
}

}  // namespace kiln::emit
