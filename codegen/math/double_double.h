// Numbers with about twice the digits of an f64, for a function that has no wider type to work in.
#pragma once

#include "kiln/codegen/emit/expr.h"

namespace kiln::emit {

/// The unevaluated sum of two finite f64, of which `low` holds what `high` has no room for.
struct DoubleDouble {
  DoubleDouble(Expr high, Expr low = 0.0) : high(high), low(low) {}

  /// Knuth's two-sum.
  static DoubleDouble sum(Expr a, Expr b) {
    const Expr rounded = a + b, taken = rounded - a;
    return {rounded, (a - (rounded - taken)) + (b - taken)};
  }

  /// Dekker's product, which needs no fused multiply-add.
  static DoubleDouble product(Expr a, Expr b) {
    const Expr rounded = a * b, a_high = first_half(a), a_low = a - a_high;
    const Expr b_high = first_half(b), b_low = b - b_high;
    return {rounded, a_high * b_high - rounded + a_high * b_low + a_low * b_high + a_low * b_low};
  }

  /// The first 26 digits.
  static Expr first_half(Expr x) {
    return reinterpret(reinterpret(x, DType::i64) & -(int64_t{1} << 27), DType::f64);
  }

  Expr high, low;
};

inline DoubleDouble operator+(const DoubleDouble& a, const DoubleDouble& b) {
  const DoubleDouble leading = DoubleDouble::sum(a.high, b.high);
  return DoubleDouble::sum(leading.high, leading.low + (a.low + b.low));
}

inline DoubleDouble operator*(const DoubleDouble& a, const DoubleDouble& b) {
  const DoubleDouble leading = DoubleDouble::product(a.high, b.high);
  return {leading.high, leading.low + (a.high * b.low + a.low * b.high)};
}

inline DoubleDouble operator/(Expr a, const DoubleDouble& b) {
  const Expr quotient = a / b.high;
  const DoubleDouble back = b * quotient;
  return {quotient, (a - back.high - back.low) / b.high};
}

}  // namespace kiln::emit
