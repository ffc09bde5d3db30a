// The small typed language that kernels are written in. Using it appends code to the kernel that this
// thread's Emitter is making, for a CPU or for a GPU.
#pragma once

#include "kiln/ir/shape/type.h"

namespace kiln::emit {

/// An emitter's own name for a value, an address or a variable.
using Handle = void*;

/// The integers that sizes, positions and offsets are: i64 on a CPU, and i32 on a GPU.
DType index_type();

/// A scalar or a vector in registers. Mixing the two repeats the scalar, and a number written in the
/// source takes the type of what it meets. Half types never appear here: they load as f32.
class Expr {
 public:
  Expr(Handle handle, DType dtype, int lanes) : handle_(handle), dtype_(dtype), lanes_(lanes) {}
  template <std::integral T>
  Expr(T number) : Expr(literal(static_cast<int64_t>(number))) {}
  Expr(double number);
  /// An index, computed once on entry to the kernel.
  Expr(Dim dim);

  Handle handle() const { return handle_; }
  DType dtype() const { return dtype_; }
  int lanes() const { return lanes_; }
  bool is_literal() const { return is_literal_; }
  /// Its value if it is an integer or bool that is known now.
  std::optional<int64_t> known() const;

 private:
  static Expr literal(int64_t number);

  Handle handle_;
  DType dtype_;
  int lanes_;
  bool is_literal_ = false;
};
using Exprs = std::vector<Expr>;

/// A size as an i64, which it need not fit an index for.
Expr as_i64(Dim dim);

Expr operator-(Expr a);
Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator*(Expr a, Expr b);
/// Integers truncate, and must not divide by zero.
Expr operator/(Expr a, Expr b);
Expr operator%(Expr a, Expr b);
Expr operator~(Expr a);
Expr operator&(Expr a, Expr b);
Expr operator|(Expr a, Expr b);
Expr operator^(Expr a, Expr b);
Expr operator<<(Expr a, Expr b);
Expr operator>>(Expr a, Expr b);

/// Every comparison with a NaN is false, except `not_equal`.
Expr equal(Expr a, Expr b);
Expr not_equal(Expr a, Expr b);
Expr operator<(Expr a, Expr b);
Expr operator<=(Expr a, Expr b);
inline Expr operator>(Expr a, Expr b) { return b < a; }
inline Expr operator>=(Expr a, Expr b) { return b <= a; }
/// `0 <= index && index < size`, for a size that is not negative.
Expr in_range(Expr index, Expr size);

Expr select(Expr condition, Expr if_true, Expr if_false);
/// One instruction each. If either is NaN they give `b`.
inline Expr lesser(Expr a, Expr b) { return select(a < b, a, b); }
inline Expr greater(Expr a, Expr b) { return select(a > b, a, b); }
/// `a * b + c`, fused where the machine can.
Expr multiply_add(Expr a, Expr b, Expr c);
/// The quotient and remainder of an index by a positive size.
std::pair<Expr, Expr> split_index(Expr index, Expr size);

Expr abs(Expr a);
Expr sqrt(Expr a);
Expr floor(Expr a);
Expr ceil(Expr a);
Expr round_even(Expr a);
Expr copy_sign(Expr magnitude, Expr sign);

/// As the `cast` primitive does, between types that are not half.
Expr convert(Expr a, DType to);
/// The same bits as more or fewer lanes of another type.
Expr regroup(Expr vector, DType as);
/// The same, for a type of equal size.
inline Expr reinterpret(Expr a, DType as) { return regroup(a, as); }
/// `table[index]` for u8 indices within the table, whose size is a power of two from 16 to 256.
Expr look_up(std::span<const int8_t> table, Expr indices);

Expr splat(Expr scalar, int lanes);
inline Expr filled(DType dtype, int lanes, Expr number) { return splat(convert(number, dtype), lanes); }
/// 0, 1, ..., lanes - 1.
Expr lane_numbers(int lanes, DType dtype);
Expr lane(Expr vector, Expr index);
Expr vector_of(const Exprs& scalars);
/// Picks from the lanes of `a` followed by those of `b`.
Expr pick_lanes(Expr a, Expr b, const std::vector<int>& picks);
Expr any(Expr conditions);

}  // namespace kiln::emit
