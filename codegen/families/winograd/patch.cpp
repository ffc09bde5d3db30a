#include "kiln/codegen/families/winograd/patch.h"

#include <algorithm>
#include <cmath>

namespace kiln::emit {
namespace {

using Coefficients = std::vector<double>;

Expr combination(const Coefficients& coefficients, const Exprs& terms) {
  // Starting from a term that needs no factor saves a multiplication.
  const size_t plain = std::ranges::find(coefficients, 1) - coefficients.begin();
  std::optional<Expr> sum = plain < terms.size() ? std::optional(terms[plain]) : std::nullopt;
  for (size_t i = 0; i < terms.size(); ++i) {
    const double factor = coefficients[i];
    if (i == plain || factor == 0) continue;
    if (sum && std::abs(factor) == 1)
      sum = factor > 0 ? *sum + terms[i] : *sum - terms[i];
    else
      sum = sum ? multiply_add(terms[i], factor, *sum) : terms[i] * factor;
  }
  return *sum;
}

bool differ_only_in_sign(const Coefficients& a, const Coefficients& b) {
  return std::ranges::equal(a, b, [](double x, double y) { return std::abs(x) == std::abs(y); });
}

/// `matrix * terms`. Points of opposite sign give rows, or columns, that share a sum and a difference.
Exprs transform(Matrix matrix, Exprs terms) {
  for (size_t i = 0; i + 1 < terms.size(); ++i) {
    if (!std::ranges::all_of(
            matrix, [&](const Coefficients& row) { return std::abs(row[i]) == std::abs(row[i + 1]); }))
      continue;
    std::tie(terms[i], terms[i + 1]) = std::pair(terms[i] + terms[i + 1], terms[i] - terms[i + 1]);
    for (Coefficients& row : matrix)
      std::tie(row[i], row[i + 1]) = std::pair((row[i] + row[i + 1]) / 2, (row[i] - row[i + 1]) / 2);
  }
  Exprs results;
  for (size_t row = 0; row < matrix.size(); ++row) {
    if (row + 1 == matrix.size() || !differ_only_in_sign(matrix[row], matrix[row + 1])) {
      results.push_back(combination(matrix[row], terms));
      continue;
    }
    Coefficients alike = matrix[row], opposite = matrix[row];
    for (size_t i = 0; i < terms.size(); ++i)
      (matrix[row][i] == matrix[row + 1][i] ? opposite : alike)[i] = 0;
    const Expr shared = combination(alike, terms), differing = combination(opposite, terms);
    results.insert(results.end(), {shared + differing, shared - differing});
    ++row;
  }
  return results;
}

}  // namespace

void transform_patch(Matrix WinogradTransforms::* which, const Ints& tile, DType dtype,
                     const std::function<Expr(int64_t y, int64_t x)>& read,
                     const std::function<void(int64_t y, int64_t x, Expr)>& write) {
  const Matrix vertical = WinogradTransforms(tile[0], dtype).*which,
               horizontal = WinogradTransforms(tile[1], dtype).*which;
  std::vector<Exprs> rows(vertical.size());
  for (int64_t x = 0; x < std::ssize(horizontal[0]); ++x) {
    Exprs column;
    for (int64_t y = 0; y < std::ssize(vertical[0]); ++y)
      column.push_back(convert(read(y, x), compute_type(dtype)));
    column = transform(vertical, column);
    for (size_t y = 0; y < rows.size(); ++y) rows[y].push_back(column[y]);
  }
  for (int64_t y = 0; y < std::ssize(rows); ++y) {
    const Exprs row = transform(horizontal, rows[y]);
    for (int64_t x = 0; x < std::ssize(row); ++x) write(y, x, row[x]);
  }
}

}  // namespace kiln::emit
