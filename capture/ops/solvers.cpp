#include "kiln/capture/ops/solvers.h"

#include "kiln/capture/ops/control.h"
#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/gradients.h"
#include "kiln/capture/ops/indexing.h"
#include "kiln/capture/ops/linalg.h"
#include "kiln/capture/ops/math.h"
#include "kiln/capture/ops/pivots.h"
#include "kiln/capture/ops/reductions.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/capture/ops/slicing.h"
#include "kiln/capture/ops/sorting.h"

namespace kiln::ops {
namespace {

/// Larger matrices are split in two, which turns nearly all of their work into matrix products.
constexpr int64_t largest_block = 64;

Dim order_of(const Tensor& a) {
  require_rank(a, 2, unbounded, "matrices");
  require_equal(a.size(-2), a.size(-1), "the matrices must be square");
  return a.size(-1);
}

bool splits(Dim order) { return order.is_constant() && order.constant() > largest_block; }
Tensor row_numbers(const Tensor& a) { return unsqueeze(arange(a.size(-2)), {1}); }
Tensor row_of(const Tensor& a, Dim i) { return narrow(a, -2, i, 1); }
Tensor column_of(const Tensor& a, Dim j) { return narrow(a, -1, j, 1); }

Tensor rows_above(const Tensor& a, Dim i) { return narrow(a, -2, 0, i); }
Tensors halves(const Tensor& a, int64_t axis) {
  const Dim first = ceil_div(a.size(axis), 2 * largest_block) * largest_block;
  return split(a, {first, a.size(axis) - first}, axis);
}

/// The blocks of a lower triangle.
struct Blocks {
  Tensor top, below, bottom;
};

Blocks blocks_of(const Tensor& a) {
  const Tensors rows = halves(a, -2), lower = halves(rows[1], -1);
  return {halves(rows[0], -1)[0], lower[0], lower[1]};
}

Tensor solve_lower(const Tensor& a, const Tensor& b) {
  if (splits(a.size(-1))) {
    const auto [top, below, bottom] = blocks_of(a);
    const Tensors sides = halves(b, -2);
    const Tensor first = solve_lower(top, sides[0]);
    return concat({first, solve_lower(bottom, sides[1] - matmul(below, first))}, -2);
  }
  const auto substitute = [&](Dim j, const Tensors& carried) -> Tensors {
    const Tensor &x = carried[0], equation = transpose(row_of(a, j));
    const Tensor known = sum(rows_above(equation, j) * rows_above(x, j), -2, true);
    return {slice_scatter(x, (row_of(x, j) - known) / row_of(equation, j), -2, j)};
  };
  return repeat(a.size(-1), substitute, {b})[0];
}

Tensor factor(const Tensor& a) {
  if (splits(a.size(-1))) {
    const auto [top, below, bottom] = blocks_of(a);
    const Tensor first = factor(top), beside = solve_lower(first, transpose(below));
    const Tensor last = factor(bottom - matmul(transpose(beside), beside));
    return concat({concat({first, zeros_like(beside)}, -1), concat({transpose(beside), last}, -1)}, -2);
  }
  // The transpose, a row at a time. What lands left of the diagonal affects nothing right of it.
  const auto eliminate = [](Dim j, const Tensors& carried) -> Tensors {
    const Tensor &upper = carried[0], done = rows_above(upper, j);
    const Tensor row = row_of(upper, j) - sum(column_of(done, j) * done, -2, true);
    return {slice_scatter(upper, row / sqrt(column_of(row, j)), -2, j)};
  };
  return tril(transpose(repeat(a.size(-1), eliminate, {transpose(a)})[0]), 0);
}

struct Pivot {
  Tensor row;
  Tensor others;  // the matrix, with row `j` in the place of that row
  Tensor position;
};

/// The row from `j` on that has the largest element in column `j`.
Pivot choose_pivot(const Tensor& matrix, Dim j) {
  const Tensor rows = row_numbers(matrix);
  const Tensor best = topk(where(rows >= j, abs(column_of(matrix, j)), -1), 1, -2).indices;
  return {gather(matrix, broadcast_to(best, with_size(matrix.shape(), -2, 1)), -2),
          where(rows == best, row_of(matrix, j), matrix), best};
}

struct Eliminated {
  Tensor matrix;
  Tensor pivot;  // negated if rows were exchanged
};

/// One step of Gaussian elimination, in which `for_zero` stands for a pivot of 0.
Eliminated eliminate_column(const Tensor& matrix, Dim j, const Operand& for_zero) {
  const Tensor rows = row_numbers(matrix);
  const auto [pivot_row, rest, best] = choose_pivot(matrix, j);
  const Tensor found = column_of(pivot_row, j),
               pivot = found + where(found == 0, for_zero.as(found.dtype()), 0);
  const Tensor shares =
      where((pivot == 0) | (rows <= j), 0, column_of(rest, j)) / where(pivot == 0, 1, pivot);
  return {rest - shares * pivot_row, where(best == j, pivot, -pivot)};
}

/// `unit` times the pivots of all such steps.
Tensor pivot_product(const Tensor& a, const Tensor& unit, const Tensor& for_zero) {
  const auto eliminate = [&](Dim j, const Tensors& carried) -> Tensors {
    const auto [rest, pivot] = eliminate_column(carried[0], j, for_zero);
    return {rest, carried[1] * pivot};
  };
  return repeat(a.size(-1), eliminate, {a, unit})[1];
}

}  // namespace

Tensor cholesky(const Operand& a) {
  order_of(a);
  return narrowed(factor(widened(a)), a);
}

Tensor solve_triangular(const Operand& a, const Operand& b, bool upper) {
  require_rank(b, 2, unbounded, "right-hand sides");
  require_equal(b.size(-2), order_of(a), "the right-hand sides must have a row for each equation");
  const DType dtype = float_type(common_type({a, b}));
  const Shape batch = broadcast_shapes(part(a.shape(), 0, -2), part(b.shape(), 0, -2));
  const Tensor left = widened(a.as(dtype)),
               right = broadcast_to(widened(b.as(dtype)), joined(batch, part(b.shape(), -2)));
  return cast(
      upper ? flip(solve_lower(flip(left, {-2, -1}), flip(right, {-2})), {-2}) : solve_lower(left, right),
      dtype);
}

Tensor solve(const Operand& a, const Operand& b) {
  require_rank(b, 2, unbounded, "right-hand sides");
  const Dim order = order_of(a);
  require_equal(b.size(-2), order, "the right-hand sides must have a row for each equation");
  const DType dtype = float_type(common_type({a, b}));
  const Shape batch = broadcast_shapes(part(a.shape(), 0, -2), part(b.shape(), 0, -2));
  const auto batched = [&](const Operand& x) {
    return broadcast_to(widened(x.as(dtype)), joined(batch, part(x.shape(), -2)));
  };
  // Gauss and Jordan's: each pivot clears its whole column.
  const auto eliminate = [](Dim j, const Tensors& carried) -> Tensors {
    const Tensor rows = row_numbers(carried[0]);
    const auto [pivot_row, others, best] = choose_pivot(carried[0], j);
    const Tensor scaled = pivot_row / column_of(pivot_row, j);
    return {where(rows == j, scaled, others - column_of(others, j) * scaled)};
  };
  return cast(
      narrow(repeat(order, eliminate, {concat({batched(a), batched(b)}, -1)})[0], -1, order, b.size(-1)),
      dtype);
}

Tensor inverse(const Operand& a) { return solve(a, eye(order_of(a), order_of(a), 0, float_type(a.dtype()))); }

Tensor signed_pivots(const Tensor& a) {
  const Dim order = order_of(a);
  const auto eliminate = [](Dim j, const Tensors& carried) -> Tensors {
    const auto [rest, pivot] = eliminate_column(carried[0], j, 0);
    return {rest, where(arange(rest.size(-1)) == j, pivot, carried[1])};
  };
  const Tensor wide = widened(a);
  return squeeze(repeat(order, eliminate, {wide, ones(with_size(a.shape(), -2, 1), wide.dtype())})[1], {-2});
}

Tensor det(const Operand& a) {
  const Dim order = order_of(a);
  const Tensor wide = widened(a), unit = ones(joined(part(a.shape(), 0, -2), {1, 1}), wide.dtype());
  if (order == 0) return narrowed(squeeze(unit, {-2, -1}), a);
  const Tensor result = pivot_product(wide, unit, zeros_like(unit));
  // Elimination has no gradient at a pivot of 0. The cofactors of a matrix that is all but equal are as good.
  const auto to_cofactors = [&](const Tensors& gradients) {
    const Tensor tiny =
        amax(abs(wide), Ints{-2, -1}, true) * (wide.dtype() == DType::f64 ? 0x1p-60 : 0x1p-30) + 0x1p-100;
    const auto nudged = [&](const Tensors& given) { return Tensors{pivot_product(given[0], unit, tiny)}; };
    return vjp(nudged, {wide}, gradients).gradients;
  };
  return narrowed(squeeze(with_gradient({result}, {wide}, to_cofactors)[0], {-2, -1}), a);
}

}  // namespace kiln::ops
