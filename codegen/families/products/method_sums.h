// The sums of a staged product's tile, and how each kind of instruction adds to them.
#pragma once

#include "kiln/codegen/families/products/staged_weights.h"

namespace kiln::emit {

class MethodSums {
 public:
  using Pieces = std::function<Expr(int piece, int vector)>;

  MethodSums(const ProductMethod& method, std::vector<Pointer> rows,
             const std::function<Expr(int row)>& initial);

  std::span<const Var> all() const { return sums_.all(); }
  void add_step(Expr step, const Pieces& weights) const;
  void add_extra_steps(const StagedWeights& weights) const;
  void store(Pointer first, int64_t row_stride) const;

 private:
  Expr sum_at(int row, int vector) const;
  void add_in_16_bits(Expr offset, const Pieces& weights, int first_vector, int vectors, int pieces) const;
  void add_matrices(Expr offset, const Pieces& weights) const;

  const ProductMethod& method_;
  const ProductInstruction& instruction_;
  const RegisterTile& tile_;
  std::vector<Pointer> rows_;
  TileSums sums_;
};

}  // namespace kiln::emit
