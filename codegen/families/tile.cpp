#include "kiln/codegen/families/tile.h"

#include "kiln/codegen/emit/integers.h"

namespace kiln::emit {
namespace {

/// The even or the odd elements of words, at twice their width.
Expr half_of(Expr words, DType element, bool is_odd) {
  if (element == DType::bf16) return reinterpret(is_odd ? words & 0xffff0000 : words << 16, DType::f32);
  const Expr pairs = regroup(words, element == DType::i8 ? DType::i16 : DType::u16);
  return reinterpret((is_odd ? pairs : pairs << 8) >> 8, DType::i16);
}

}  // namespace

TileSums::TileSums(int rows, int vectors, const Element& initial) : rows_(rows), vectors_(vectors) {
  for (int row = 0; row < rows; ++row)
    for (int vector = 0; vector < vectors; ++vector) sums_.emplace_back(initial(row, vector));
}

void TileSums::add_product(const Operand& scalar, const Operand& vector) const {
  Exprs loaded;
  const int lanes = sums_.front().get().lanes();
  for (int i = 0; i < vectors_; ++i) loaded.push_back(vector(i).load_in_order(lanes));
  for (int row = 0; row < rows_; ++row) {
    const Expr repeated = splat(scalar(row).load_in_order(), lanes);
    for (int i = 0; i < vectors_; ++i) {
      const Var& sum = sums_[row * vectors_ + i];
      sum.set(multiply_add(repeated, loaded[i], sum));
    }
  }
}

void TileSums::add_word_product(const Operand& scalar, const Operand& vector) const {
  const int lanes = sums_.front().get().lanes();
  const bool has_floats = is_float(sums_.front().get().dtype());
  const bool is_native = has_floats ? cpu().dot_products().of_bf16 : cpu().dot_products().of_integers;
  // Multiplying bytes in pairs would saturate, so other CPUs take each half of a word in turn.
  for (int half = 0; half < (is_native ? 1 : 2); ++half) {
    const auto prepared = [&](Expr words, DType bytes) {
      return is_native ? regroup(words, bytes) : half_of(words, has_floats ? DType::bf16 : bytes, half == 1);
    };
    Exprs loaded;
    for (int i = 0; i < vectors_; ++i)
      loaded.push_back(prepared(vector(i).as(DType::u32).load_in_order(lanes), DType::i8));
    for (int row = 0; row < rows_; ++row) {
      const Expr repeated = prepared(splat(scalar(row).as(DType::u32).load_in_order(), lanes), DType::u8);
      for (int i = 0; i < vectors_; ++i) {
        const Var& sum = sums_[row * vectors_ + i];
        sum.set(is_native    ? add_dot_products(sum, repeated, loaded[i])
                : has_floats ? multiply_add(repeated, loaded[i], sum)
                             : sum + multiply_pairs(repeated, loaded[i]));
      }
    }
  }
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
