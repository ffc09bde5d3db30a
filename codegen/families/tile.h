// The register tile at the heart of matmul, convolution and attention.
#pragma once

#include "kiln/codegen/families/kernel.h"

namespace kiln::emit {

/// Sums of `rows` scalars times `vectors` vectors, held in registers.
class TileSums {
 public:
  using Element = std::function<Expr(int row, int vector)>;
  using Operand = std::function<Pointer(int)>;

  TileSums(int rows, int vectors, const Element& initial);

  /// Adds the outer product of one scalar for each row and one row of vectors, given their addresses.
  void add_product(const Operand& scalar, const Operand& vector) const;
  /// The same by an instruction, of which each scalar is as deep as a lane. The vectors are loaded already.
  void add_product(const ProductInstruction& instruction, const Operand& scalar, const Exprs& vectors) const;
  const Var& at(int row, int vector) const { return sums_[row * vectors_ + vector]; }
  void for_each(const std::function<void(int row, int vector, Expr sum)>& visit) const;
  std::span<const Var> all() const { return sums_; }

 private:
  int rows_, vectors_;
  std::vector<Var> sums_;
};

/// What one lane of the instruction takes from `address`, in each of `lanes` lanes.
Expr repeated_operand(const ProductInstruction& instruction, Pointer address, int lanes);
/// What `lanes` lanes of it take from `address` on.
Expr load_operand(const ProductInstruction& instruction, Pointer address, int lanes);

/// A loop whose body is repeated `unroll` times, a power of two. `each_trip` runs once a trip.
void unrolled_loop(Dim count, int unroll, const LoopBody& step, const Block& each_trip = nullptr);
void unrolled_loop(Expr count, int unroll, const LoopBody& step, const Block& each_trip = nullptr);

/// Cuts rows into the fewest tiles of at most `most`, whose heights differ by no more than one. A last
/// tile of one or two rows would have too few sums to keep the multiply-add units busy.
class EvenTiles {
 public:
  EvenTiles(Dim rows, int most);

  Dim count() const { return count_; }
  Expr first_row(Expr tile) const { return tile * low_ + lesser(tile, tall_); }
  Expr height(Expr tile) const { return convert(tile < tall_, DType::i64) + low_; }

  /// Emits `body` once for each height that it specialises for, with the row that each of that many
  /// registers holds. Where the true height is lower, the last row repeats.
  void specialise(Expr tile, const std::function<void(const Exprs& rows)>& body) const;

 private:
  int most_;
  Dim count_, low_, tall_;
};

}  // namespace kiln::emit
