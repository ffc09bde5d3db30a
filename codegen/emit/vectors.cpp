#include "kiln/codegen/emit/vectors.h"

#include <numeric>

namespace kiln::emit {
namespace {

std::vector<int> run_of(int first, int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

}  // namespace

Expr reduce_lanes(Expr vector, const std::function<Expr(Expr, Expr)>& combine, int kept) {
  for (int half = vector.lanes() / 2; half >= kept; half /= 2) {
    const Expr low = some_lanes(vector, 0, half);
    vector = combine(low, some_lanes(vector, half, half));
  }
  return vector;
}

Expr combine_neighbours(Expr vector, const std::function<Expr(Expr, Expr)>& combine, int least, int beyond) {
  for (int distance = least; distance < beyond; distance *= 2) {
    std::vector<int> partners = run_of(0, vector.lanes());
    for (int& partner : partners) partner ^= distance;
    vector = combine(vector, pick_lanes(vector, vector, partners));
  }
  return vector;
}

Expr some_lanes(Expr vector, int first, int count) {
  return pick_lanes(vector, vector, run_of(first, count));
}

Expr concatenate(Expr a, Expr b) { return pick_lanes(a, b, run_of(0, 2 * a.lanes())); }

Exprs transpose(Exprs rows) {
  const int size = std::ssize(rows);
  // Each round swaps one bit of the row number with the same bit of the lane number.
  for (int bit = 1; bit < size; bit *= 2) {
    std::vector<int> upper(size), lower(size);
    for (int i = 0; i < size; ++i) {
      upper[i] = (i & bit) != 0 ? size + i - bit : i;
      lower[i] = (i & bit) != 0 ? size + i : i + bit;
    }
    for (int row = 0; row < size; ++row) {
      if ((row & bit) != 0) continue;
      const Expr a = rows[row], b = rows[row + bit];
      rows[row] = pick_lanes(a, b, upper);
      rows[row + bit] = pick_lanes(a, b, lower);
    }
  }
  return rows;
}

Expr first_where(Expr condition, Expr values) {
  const int lanes = condition.lanes();
  return lane(values, reduce_lanes(select(condition, lane_numbers(lanes, DType::i32), lanes), lesser));
}

}  // namespace kiln::emit
