#include "kiln/codegen/emit/vectors.h"

#include <numeric>

namespace kiln::emit {

Expr reduce_lanes(Expr vector, const std::function<Expr(Expr, Expr)>& combine, int kept) {
  for (int half = vector.lanes() / 2; half >= kept; half /= 2) {
    std::vector<int> low(half), high(half);
    std::iota(low.begin(), low.end(), 0);
    std::iota(high.begin(), high.end(), half);
    const Expr first = pick_lanes(vector, vector, low);
    vector = combine(first, pick_lanes(vector, vector, high));
  }
  return vector;
}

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
