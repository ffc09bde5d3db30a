#include "kiln/codegen/families/tile.h"

#include "kiln/codegen/emit/bits.h"
#include "kiln/codegen/llvm/instructions.h"

namespace kiln::emit {

TileSums::TileSums(int rows, int vectors, const Element& initial) : rows_(rows), vectors_(vectors) {
  for (int row = 0; row < rows; ++row)
    for (int vector = 0; vector < vectors; ++vector) sums_.emplace_back(initial(row, vector));
}

void TileSums::add_product(const Operand& scalar, const Operand& vector) const {
  Exprs loaded;
  const int lanes = sums_.front().get().lanes();
  for (int i = 0; i < vectors_; ++i) loaded.push_back(vector(i).load_in_order(lanes));
  add_product(ProductInstruction::plain(loaded.front().dtype()), scalar, loaded);
}

void TileSums::add_product(const ProductInstruction& instruction, const Operand& scalar,
                           const Exprs& vectors) const {
  for (int row = 0; row < rows_; ++row) {
    const Expr repeated = repeated_operand(instruction, scalar(row), sums_.front().get().lanes());
    for (int i = 0; i < vectors_; ++i)
      at(row, i).set(add_products(instruction, at(row, i), repeated, vectors[i]));
  }
}

Expr repeated_operand(const ProductInstruction& instruction, Pointer address, int lanes) {
  if (instruction.depth == 1) return splat(address.load_in_order(), lanes);
  return regroup(splat(address.as(DType::u32).load_in_order(), lanes), stored_type(instruction.first));
}

Expr load_operand(const ProductInstruction& instruction, Pointer address, int lanes) {
  if (instruction.depth == 1) return address.load_in_order(lanes);
  return regroup(address.as(DType::u32).load_in_order(lanes), stored_type(instruction.second));
}

void TileSums::for_each(const std::function<void(int row, int vector, Expr sum)>& visit) const {
  for (size_t i = 0; i < sums_.size(); ++i) visit(i / vectors_, i % vectors_, sums_[i]);
}

void unrolled_loop(Dim count, int unroll, const LoopBody& step, const Block& each_trip) {
  const bool is_whole = !count.is_constant() && known_remainder(count, unroll) == 0;
  unrolled_loop(is_whole ? Expr(floor_div(count, unroll)) * unroll : Expr(count), unroll, step, each_trip);
}

void unrolled_loop(Expr count, int unroll, const LoopBody& step, const Block& each_trip) {
  const Expr whole = count & -unroll;
  loop(0, whole, unroll, [&](Expr first) {
    if (each_trip) each_trip();
    for (int i = 0; i < unroll; ++i) step(first + i);
  });
  if (!count.known()) return loop(whole, count, step);
  for (int64_t i = *whole.known(); i < *count.known(); ++i) step(i);
}

EvenTiles::EvenTiles(Dim rows, int most)
    : most_(most),
      count_(ceil_div(rows, most)),
      low_(floor_div(rows, max(count_, 1))),
      tall_(rows - low_ * count_) {}

void EvenTiles::specialise(Expr tile, const std::function<void(const Exprs& rows)>& body) const {
  const Expr first = first_row(tile), actual = height(tile);
  const auto with_height = [&](int64_t registers, bool is_exact) {
    return [&, registers, is_exact] {
      Exprs rows;
      for (int64_t i = 0; i < registers; ++i)
        rows.push_back(first + (is_exact ? Expr(i) : lesser(i, actual - 1)));
      if (registers > 0) body(rows);
    };
  };
  if (low_.is_constant() && tall_.is_constant())
    return when(tall_ == 0 ? Expr(0) : tile < tall_, with_height(low_.constant() + 1, true),
                with_height(low_.constant(), true));
  when(equal(actual, most_), with_height(most_, true),
       [&] { when(equal(actual, most_ - 1), with_height(most_ - 1, true), with_height(most_ - 2, false)); });
}

}  // namespace kiln::emit
