//   for each few rows:
//     go through them side by side, for their lengths or their ranges
//     work out their steps, one in each lane
//     for each row: store round(numbers / step), and the last word

#include "kiln/codegen/families/row_rounding.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kiln/codegen/body/reduction.h"
#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/llvm/instructions.h"
#include "kiln/support/integer_shifter.h"
#include "kiln/target/schedule.h"

namespace kiln::emit {
namespace {

constexpr int64_t infinity_bits = 0x7f800000, sign_bit = 0x80000000;

/// The least bf16 that is no smaller, or a NaN.
Expr as_stored(Expr step, Expr is_finite) {
  const Expr bits = reinterpret(greater(step, RoundRows::least_step), DType::u32);
  return select(is_finite, reinterpret((bits + 0xffff) & 0xffff0000, DType::f32), NAN);
}

/// Lane `i` of the result combines all the lanes of `vectors[i]`.
Expr reduce_each(Exprs vectors, const Combine& combine) {
  const int kept = static_cast<int>(vectors.size());
  for (Expr& vector : vectors) vector = reduce_lanes(vector, combine, kept);
  const Exprs turned = transpose(vectors);
  Expr result = turned.front();
  for (const Expr vector : part(turned, 1)) result = combine(result, vector);
  return result;
}

/// A few rows, the last of which may repeat.
class RowGroup {
 public:
  RowGroup(const RoundRows& op, int64_t depth, std::vector<Pointer> rows)
      : op_(op), depth_(depth), rows_(std::move(rows)) {}

  /// Lane `i` has the step and the zero point of row `i`.
  std::pair<Expr, Expr> steps_and_zeros() const {
    return op_.to == DType::u8 ? for_bytes() : std::pair(for_i16(), filled(DType::i32, std::ssize(rows_), 0));
  }

 private:
  using Add = std::function<Expr(Expr total, Expr numbers)>;

  /// Zeros must change no total, since they follow a row's last number.
  Expr totals(DType dtype, const Add& add, const Combine& combine) const {
    // Four registers of totals hide the latency of adding.
    const int lanes = cpu().lanes(DType::f32) * RoundingSchedule::rows_together / std::ssize(rows_);
    std::vector<Var> partial;
    while (partial.size() < rows_.size()) partial.emplace_back(filled(dtype, lanes, 0));
    vector_loop(
        0, depth_, lanes,
        [&](Expr first, const Lanes& active) {
          for (size_t i = 0; i < rows_.size(); ++i)
            partial[i].set(add(partial[i], (rows_[i] + first).load(active)));
        },
        depth_ % lanes);
    return reduce_each({partial.begin(), partial.end()}, combine);
  }

  Expr for_i16() const {
    const Expr squares =
        totals(DType::f32, [](Expr total, Expr x) { return multiply_add(x, x, total); }, std::plus{});
    return step_for_i16(op_, depth_, squares, [&] {
      return totals(DType::i32, [](Expr most, Expr x) { return greater(most, magnitude_bits(x)); }, greater);
    });
  }

  /// As integers, positive floats are in order, and so are the magnitudes of negative ones if taken unsigned.
  std::pair<Expr, Expr> for_bytes() const {
    const auto largest_as = [&](DType dtype) {
      return totals(dtype, [&](Expr most, Expr x) { return greater(most, reinterpret(x, dtype)); }, greater);
    };
    const Expr high_bits = largest_as(DType::i32), low_bits = greater(largest_as(DType::u32), sign_bit);
    const Expr high = reinterpret(high_bits, DType::f32), low = reinterpret(low_bits, DType::f32);
    constexpr double share = 1.0 / RoundRows::steps_of_bytes;
    const Expr step = as_stored(high * share - low * share,
                                (high_bits < infinity_bits) & (low_bits < sign_bit + infinity_bits));
    return {step, reinterpret(integer_shifter - low * (1 / step), DType::i32) & UINT8_MAX};
  }

  const RoundRows& op_;
  int64_t depth_;
  std::vector<Pointer> rows_;
};

void store_integers(const RoundRows& op, int64_t depth, Pointer from, Expr inverse, Expr zero, Pointer to) {
  const int64_t integers = op.integers_for(depth);
  if (integers != depth)
    (to + (integers - elements_in_word(op.to))).as(DType::u32).store(convert(0, DType::u32));
  const auto lanes = static_cast<int>(
      std::min<int64_t>(std::bit_floor<uint64_t>(depth), cpu().vector_bytes / size_of(op.to)));
  const auto store = [&](Expr first) {
    const Expr shifted = (from + first).load({lanes}) * inverse + integer_shifter;
    (to + first).store(convert(reinterpret(shifted, DType::i32), op.to) + convert(zero, op.to));
  };
  loop(0, depth - depth % lanes, lanes, store);
  // Few CPUs can mask narrow lanes, so the last vector overlaps the one before.
  if (depth % lanes != 0) store(depth - lanes);
}

}  // namespace

Expr step_for_i16(const RoundRows& op, int64_t depth, Expr squares,
                  const std::function<Expr()>& largest_magnitudes) {
  const Expr is_in_range = (squares > RoundRows::least_squares) & (squares < RoundRows::most_squares);
  const Expr by_length = sqrt(squares) * (1.0 / op.length);
  const auto with_largest = [&] {
    const Expr bits = largest_magnitudes(), largest = reinterpret(bits, DType::f32);
    const Expr bound = select(is_in_range, by_length, largest * (std::sqrt(depth) / op.length));
    return as_stored(greater(bound, largest * (1.0 / INT16_MAX)), bits < infinity_bits);
  };
  if (op.length > RoundRows::length_of_inputs) return with_largest();
  return computed_if(any(~is_in_range), with_largest, as_stored(by_length, convert(1, DType::boolean)));
}

void round_rows(const RoundRows& op, int64_t depth, Pointer from, Expr count, Pointer to) {
  const int together = count.known() == 1 ? 1 : RoundingSchedule::rows_together;
  const Pointer inverses = Pointer::on_stack(DType::f32, together),
                words = Pointer::on_stack(DType::u32, together);
  loop(0, count, together, [&](Expr first) {
    std::vector<Pointer> rows;
    rows.reserve(together);
    for (int i = 0; i < together; ++i) rows.push_back(from + lesser(first + i, count - 1) * depth);
    const auto [steps, zeros] = RowGroup(op, depth, rows).steps_and_zeros();
    inverses.store(1 / steps);
    words.store(reinterpret(steps, DType::u32) >> 16 | convert(zeros, DType::u32) << 16);
    loop(0, lesser(count - first, together), [&](Expr i) {
      const Pointer row = to + (first + i) * op.elements_for(depth);
      const Expr word = (words + i).load();
      store_integers(op, depth, from + (first + i) * depth, (inverses + i).load(),
                     op.to == DType::u8 ? word >> 16 : Expr(0), row);
      (row + op.integers_for(depth)).as(DType::u32).store(word);
    });
  });
}

}  // namespace kiln::emit
