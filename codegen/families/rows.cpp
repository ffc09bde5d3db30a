// Reductions, running totals, softmax and normalisation: a few passes over each row.
//
//   reduce:      total = combine(total, x) over the row; apply the epilogue to the total
//   accumulate:  for each vector: scan it, add the total so far, apply the epilogue
//   softmax:     find the largest; sum exp(x - largest); scale each and apply the epilogue
//   normalize:   find the mean; sum the squared deviations; divide each and apply the epilogue

#include "kiln/ir/primitives/rows.h"

#include <cmath>

#include "kiln/codegen/body/reduction.h"
#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/families/kernel.h"
#include "kiln/codegen/families/long_sums.h"
#include "kiln/codegen/math/functions.h"
#include "kiln/ir/primitives/ordered.h"

namespace kiln::emit {
namespace {

/// Combines each lane with all those before it, in a logarithmic number of steps. As in Sklansky's adder, the
/// second half of each run takes the total of the first. So however the sums round, a term of zero leaves the
/// total as it was, and a positive one never lowers it.
Expr accumulate_lanes(Expr vector, Expr identity, const Combine& combine) {
  const int lanes = vector.lanes();
  for (int half = 1; half < lanes; half *= 2) {
    std::vector<int> earlier(lanes);
    for (int i = 0; i < lanes; ++i) earlier[i] = (i & half) == 0 ? i : lanes + i / half * half - 1;
    vector = combine(pick_lanes(identity, vector, earlier), vector);
  }
  return vector;
}

/// Gives a function that divides by a `divisor` that is not negative. The product with its reciprocal alone
/// would make 41 / 41 less than 1, so a step of Newton's method follows, which is still faster than dividing.
std::function<Expr(Expr)> dividing_by(Expr divisor) {
  if (!cpu().has_fma) return [=](Expr x) { return x / divisor; };
  const Expr reciprocal = 1 / divisor, finite = select(divisor < HUGE_VAL, divisor, 0);
  return [=](Expr x) {
    const Expr estimate = x * reciprocal;
    return multiply_add(multiply_add(estimate, -finite, x), reciprocal, estimate);
  };
}

/// One row, or one row in each lane.
class Row {
 public:
  Row(const Kernel& kernel, const RowSchedule& schedule, Position start)
      : kernel_(kernel),
        schedule_(schedule),
        start_(std::move(start)),
        input_(kernel.anchor().operand(0)),
        dtype_(compute_type(input_->dtype())) {}

  void emit(const Reduce& reduce) const {
    const Term term = [&](const Element& at) { return first_read(at); };
    kernel_.finish(start_, reduce.reduction == Reduction::sum
                               ? sum(term)
                               : fold(identity_of(reduce.reduction, input_->dtype(), schedule_.lanes),
                                      combining(reduce.reduction), term));
  }

  void emit(const Accumulate& accumulate) const {
    const int lanes = schedule_.lanes;
    const Combine combine = accumulate.log ? log_add_exp : combining(accumulate.reduction);
    const DType working = working_type(accumulate);
    const Expr identity = accumulate.log
                              ? filled(working, lanes, -HUGE_VAL)
                              : convert(identity_of(accumulate.reduction, input_->dtype(), lanes), working);
    const Var total(identity);
    for_each([&](const Element& at) {
      Expr terms = splat(convert(first_read(at), working), lanes);
      if (!schedule_.across_rows) terms = accumulate_lanes(terms, identity, combine);
      const Expr totals = combine(total, terms);
      kernel_.finish(at.position, convert(totals, dtype_));
      total.set(schedule_.across_rows ? totals : lane(totals, lanes - 1));
    });
  }

  void emit(const Softmax& softmax) const {
    const Expr largest = fold(
        filled(dtype_, schedule_.lanes, -HUGE_VAL), [](Expr most, Expr x) { return greater(x, most); },
        [&](const Element& at) { return first_read(at); });
    if (softmax.log) return finish_log_softmax(largest);
    const Expr scale =
        1 / sum([&](const Element& at) { return keep(at, exp_of_nonpositive(read(at) - largest)); });
    for_each([&](const Element& at) { kernel_.finish(at.position, read(at) * scale); });
  }

  void emit(const Normalize& normalize) const {
    const Expr length = convert(product(pick(input_->shape(), normalize.axes)), dtype_);
    Expr mean = 0.0, squares = 0.0;
    if (normalize.centred) {
      mean = sum([&](const Element& at) { return first_read(at); }) / length;
      const Exprs totals = sums(2, [&](const Element& at) {
        const Expr deviation = read(at) - mean;
        return Exprs{deviation, deviation * deviation};
      });
      // Without this correction, a row of equal numbers would give the mean's rounding error, scaled up to 1.
      mean = mean + totals[0] / length;
      squares = totals[1];
    } else {
      squares = sum([&](const Element& at) {
        const Expr x = first_read(at);
        return x * x;
      });
    }
    const auto divided = dividing_by(sqrt(squares / length + normalize.epsilon));
    for_each([&](const Element& at) { kernel_.finish(at.position, divided(read(at) - mean)); });
  }

 private:
  struct Element {
    Position position;
    Expr slot;  // in scratch
  };
  using Term = std::function<Expr(const Element&)>;

  /// The largest elements' terms are exactly 1. Counting them apart keeps the digits of the small ones, which
  /// are all that there is to the result of a confident prediction.
  void finish_log_softmax(Expr largest) const {
    const auto shifted = [&](const Element& at) { return read(at) - largest; };
    const Expr ones = sum([&](const Element& at) { return convert(equal(shifted(at), 0), dtype_); });
    const Expr others = sum([&](const Element& at) {
      const Expr x = shifted(at);
      return select(equal(x, 0), 0, exp_of_nonpositive(x));
    });
    const Expr log_total = log_one_plus(ones - 1 + others);
    for_each([&](const Element& at) { kernel_.finish(at.position, shifted(at) - log_total); });
  }

  void for_each(const std::function<void(const Element&)>& visit) const {
    const Loop& along = schedule_.vector_loop;
    loop(0, trip_count(schedule_.reduced), [&](Expr trip) {
      Position at = start_;
      place(at.index, schedule_.reduced, trip);
      if (schedule_.across_rows) return visit({at, trip * schedule_.lanes});
      vector_loop(
          0, along.extent, schedule_.lanes,
          [&](Expr first, const Lanes& lanes) {
            if (along.axis >= 0) at.index[along.axis] = first;
            visit({{at.index, along.axis, lanes}, trip * along.extent + first});
          },
          known_remainder(along.extent, schedule_.lanes));
    });
  }

  /// How many terms each lane gets.
  Dim steps() const {
    return trip_count(schedule_.reduced) *
           (schedule_.across_rows ? 1 : ceil_div(schedule_.vector_loop.extent, schedule_.lanes));
  }

  /// Running totals are f64 where they would lose their digits, and where a vector is multiplied out of
  /// order, which in f32 could overflow.
  DType working_type(const Accumulate& accumulate) const {
    if (!is_float(dtype_) || accumulate.reduction == Reduction::min || accumulate.reduction == Reduction::max)
      return dtype_;
    const bool is_long = !provably_at_most(steps(), LongSums::run_terms);
    return is_long || (!schedule_.across_rows && accumulate.reduction == Reduction::product) ? DType::f64
                                                                                             : dtype_;
  }

  void fold_into(const Var& total, const Combine& combine, const Element& at, Expr term) const {
    const Lanes& lanes = at.position.lanes;
    const Expr next = combine(total, term);
    total.set(lanes.active && !schedule_.across_rows ? select(lanes.mask(), next, total) : next);
  }

  Expr over_row(Expr totals, const Combine& combine) const {
    return schedule_.across_rows ? combine_neighbours(totals, combine, 1, schedule_.lanes_of_a_row)
                                 : reduce_lanes(totals, combine);
  }

  Expr fold(Expr identity, const Combine& combine, const Term& term) const {
    const Var total(identity);
    for_each([&](const Element& at) { fold_into(total, combine, at, term(at)); });
    return over_row(total, combine);
  }

  /// Several sums in one pass over the row.
  Exprs sums(size_t count, const std::function<Exprs(const Element&)>& terms_at) const {
    const Combine add = combining(Reduction::sum);
    std::vector<Var> totals;
    while (totals.size() < count) totals.emplace_back(filled(dtype_, schedule_.lanes, 0));
    const LongSums long_sums(totals, steps(), LongSums::run_terms);
    for_each([&](const Element& at) {
      const Exprs terms = terms_at(at);
      for (size_t i = 0; i < count; ++i) fold_into(totals[i], add, at, terms[i]);
      long_sums.count(1);
    });
    long_sums.finish();
    Exprs results;
    for (const Var& total : totals) results.push_back(over_row(total, add));
    return results;
  }

  Expr sum(const Term& term) const {
    return sums(1, [&](const Element& at) { return Exprs{term(at)}; }).front();
  }

  Expr keep(const Element& at, Expr value) const {
    if (schedule_.keeps_row) (kernel_.scratch(dtype_) + at.slot).store(value, at.position.lanes);
    return value;
  }
  Expr first_read(const Element& at) const { return keep(at, kernel_.evaluate(input_, at.position)); }
  Expr read(const Element& at) const {
    return schedule_.keeps_row ? (kernel_.scratch(dtype_) + at.slot).load(at.position.lanes)
                               : kernel_.evaluate(input_, at.position);
  }

  const Kernel& kernel_;
  const RowSchedule& schedule_;
  Position start_;
  const Value* input_;
  DType dtype_;
};

}  // namespace

template <>
void emit_family(Kernel& kernel, const RowSchedule& schedule) {
  const auto emit_row = [&](const Position& start) {
    const Row row(kernel, schedule, start);
    std::visit([&](const auto& op) { row.emit(op); }, schedule.op);
  };
  kernel.for_each_item([&](Expr item) {
    Index index = zero_index(kernel.anchor().result()->rank());
    if (!schedule.across_rows) {
      place(index, schedule.kept, item);
      return kernel.in_whole_rows(item, 1, [&] { emit_row({index}); });
    }
    const Loop& across = schedule.vector_loop;
    const auto [trip, vector] = split_index(item, ceil_div(across.extent, schedule.lanes));
    place(index, schedule.kept, trip);
    index[across.axis] = vector * schedule.lanes;
    const Expr left = Expr(across.extent) - index[across.axis];
    const auto remainder = known_remainder(across.extent, schedule.lanes);
    when(
        remainder == 0 ? Expr(1) : left >= schedule.lanes,
        [&] { emit_row({index, across.axis, {schedule.lanes}}); },
        [&] { emit_row({index, across.axis, {schedule.lanes, remainder ? Expr(*remainder) : left}}); });
  });
}

}  // namespace kiln::emit
