#include "kiln/codegen/families/products/method_sums.h"

#include "kiln/codegen/emit/vectors.h"
#include "kiln/codegen/llvm/instructions.h"

namespace kiln::emit {

MethodSums::MethodSums(const ProductMethod& method, std::vector<Pointer> rows,
                       const std::function<Expr(int row)>& initial)
    : method_(method),
      instruction_(method.instruction),
      tile_(method.tile),
      rows_(std::move(rows)),
      sums_(static_cast<int>(rows_.size() + instruction_.rows - 1) / instruction_.rows,
            tile_.vectors * instruction_.rows,
            [&](int row, int) { return filled(method.sum_type(), tile_.lanes, initial(row)); }) {}

void MethodSums::add_step(Expr step, const Pieces& weights) const {
  const Expr offset = step * method_.step;
  if (instruction_.rows == 2) return add_matrices(offset, weights);
  if (instruction_.saturates()) return add_in_16_bits(offset, weights, 0, tile_.vectors, method_.pieces());
  for (int piece = 0; piece < method_.pieces(); ++piece) {
    Exprs vectors;
    for (int vector = 0; vector < tile_.vectors; ++vector) vectors.push_back(weights(piece, vector));
    sums_.add_product(
        instruction_, [&](int row) { return rows_[row] + offset + piece * instruction_.depth; }, vectors);
  }
}

void MethodSums::add_extra_steps(const StagedWeights& weights) const {
  for (int vector = 0; instruction_.saturates() && vector < tile_.vectors; ++vector)
    weights.for_each_extra_step(vector, [&](Expr extra, Expr offset) {
      add_in_16_bits(offset, [&](int, int) { return extra; }, vector, 1, 1);
    });
}

void MethodSums::store(Pointer first, int64_t row_stride) const {
  for (int row = 0; row < std::ssize(rows_); ++row)
    for (int vector = 0; vector < tile_.vectors; ++vector)
      (first + (row * row_stride + vector * tile_.lanes)).store(sum_at(row, vector));
}

Expr MethodSums::sum_at(int row, int vector) const {
  if (instruction_.rows == 1) return sums_.at(row, vector);
  const int first = row % 2 * 2;
  const Expr left = sums_.at(row / 2, 2 * vector);
  return pick_lanes(left, sums_.at(row / 2, 2 * vector + 1), {first, first + 1, first + 4, first + 5});
}

void MethodSums::add_in_16_bits(Expr offset, const Pieces& weights, int first_vector, int vectors,
                                int pieces) const {
  // The registers hold the weights of only one piece, so each row reads those of a longer step anew.
  Exprs held;
  for (int i = 0; pieces == 1 && i < vectors; ++i) held.push_back(weights(0, first_vector + i));
  for (int row = 0; row < std::ssize(rows_); ++row) {
    Exprs pairs(vectors, 0);
    for (int piece = 0; piece < pieces; ++piece) {
      const Expr bytes = repeated_operand(instruction_, rows_[row] + offset + 4 * piece, tile_.lanes);
      for (int i = 0; i < vectors; ++i) {
        const Expr products = multiply_pairs(bytes, pieces == 1 ? held[i] : weights(piece, first_vector + i));
        pairs[i] = piece == 0 ? products : pairs[i] + products;
      }
    }
    for (int i = 0; i < vectors; ++i) {
      const Var& sum = sums_.at(row, first_vector + i);
      sum.set(in_register(sum + add_pairs(pairs[i])));
    }
  }
}

void MethodSums::add_matrices(Expr offset, const Pieces& weights) const {
  Exprs columns;
  for (int i = 0; i < 2 * tile_.vectors; ++i) columns.push_back(weights(i % 2, i / 2));
  for (size_t row = 0; row < rows_.size(); row += 2) {
    const Expr upper = (rows_[row] + offset).load_in_order(method_.step);
    const Expr both =
        concatenate(upper, (rows_[std::min(row + 1, rows_.size() - 1)] + offset).load_in_order(method_.step));
    for (int i = 0; i < std::ssize(columns); ++i) {
      const Var& sum = sums_.at(static_cast<int>(row / 2), i);
      sum.set(add_products(instruction_, sum, both, columns[i]));
    }
  }
}

}  // namespace kiln::emit
