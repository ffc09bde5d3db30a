#include <cmath>

#include "kiln/codegen/emit/control.h"
#include "kiln/codegen/math/functions.h"

namespace kiln::emit {
namespace {

/// `greater` and `lesser` pass on a NaN only from their second operand.
Expr passing_nan(Expr (*choose)(Expr, Expr), Expr a, Expr b) {
  if (!is_float(a.dtype())) return choose(a, b);
  const Expr b_is_nan = not_equal(b, b);
  return select(b_is_nan, b, choose(b, a));
}

Expr divide_integers(Expr a, Expr b, bool gives_remainder) {
  const Expr by_zero = equal(b, 0), negates = is_signed_integer(b.dtype()) ? equal(b, -1) : by_zero;
  const Expr safe = select(by_zero | negates, 1, b);
  return gives_remainder ? a % safe : select(by_zero, 0, select(negates, -a, a / safe));
}

/// Long division, which is exact.
Expr float_remainder(Expr a, Expr b) {
  const Expr divisor = abs(b), is_defined = (abs(a) < HUGE_VAL) & (divisor > 0);
  const Var rest(select(is_defined, abs(a), std::nan(""))), multiple(splat(divisor, is_defined.lanes()));
  const auto can_double = [&] { return multiple * 2 <= rest; };
  loop_while([&] { return any(can_double()); },
             [&] { multiple.set(select(can_double(), multiple * 2, multiple)); });
  loop_while([&] { return any(rest >= divisor); },
             [&] {
               rest.set(select((rest >= multiple) & (rest >= divisor), rest - multiple, rest));
               multiple.set(multiple * 0.5);
             });
  return copy_sign(rest, a);
}

/// By repeated squaring, for an unsigned exponent.
Expr whole_power(Expr base, Expr exponent) {
  const int lanes = std::max(base.lanes(), exponent.lanes());
  const Var result(filled(base.dtype(), lanes, 1)), square(splat(base, lanes)), rest(exponent);
  loop_while([&] { return any(rest > 0); },
             [&] {
               result.set(select(equal(rest & 1, 1), result * square, result));
               square.set(square * square);
               rest.set(rest >> 1);
             });
  return result;
}

Expr integer_power(Expr base, Expr exponent) {
  const Expr power = whole_power(base, select(exponent < 0, exponent & 1, exponent));
  return select((exponent < 0) & not_equal(abs(base), 1), 0, power);
}

Expr float_power(Expr base, Expr exponent) {
  const Expr x = convert(base, DType::f64), y = convert(exponent, DType::f64);
  const Expr is_whole = equal(floor(y), y), is_odd = is_whole & not_equal(floor(y * 0.5), y * 0.5);
  const Expr magnitude = select(equal(abs(x), 1) & equal(y, y), 1, power_of_magnitude(base, exponent));
  const Expr is_complex = (x < 0) & (x > -HUGE_VAL) & ~is_whole;
  const Expr power = select(is_complex, std::nan(""), select(is_odd, copy_sign(magnitude, x), magnitude));
  return convert(select(equal(y, 0) | equal(x, 1), 1, power), base.dtype());
}

Expr shift(Expr a, Expr amount, bool left) {
  const int64_t width = 8 * size_of(a.dtype());
  const Expr fits = in_range(amount, width), safe = select(fits, amount, width - 1);
  if (!left && is_signed_integer(a.dtype())) return a >> safe;
  return select(fits, left ? a << safe : a >> safe, 0);
}

}  // namespace

Expr compute(Fn fn, const Exprs& operands) {
  const Expr a = operands.front(), b = operands.back();
  const bool floats = is_float(a.dtype());
  switch (fn) {
    case Fn::neg: return -a;
    case Fn::abs: return abs(a);
    case Fn::floor: return floor(a);
    case Fn::ceil: return ceil(a);
    case Fn::round: return round_even(a);
    case Fn::sqrt: return sqrt(a);
    case Fn::exp: return exp(a);
    case Fn::log: return log(a);
    case Fn::sin: return sin(a);
    case Fn::cos: return cos(a);
    case Fn::tanh: return tanh(a);
    case Fn::sigmoid: return sigmoid(a);
    case Fn::erf: return erf(a);
    case Fn::gelu: return gelu(a);
    case Fn::add: return a + b;
    case Fn::sub: return a - b;
    case Fn::mul: return a * b;
    case Fn::div: return floats ? a / b : divide_integers(a, b, false);
    case Fn::rem: return floats ? float_remainder(a, b) : divide_integers(a, b, true);
    case Fn::pow: return floats ? float_power(a, b) : integer_power(a, b);
    case Fn::min: return passing_nan(lesser, a, b);
    case Fn::max: return passing_nan(greater, a, b);
    case Fn::equal: return equal(a, b);
    case Fn::not_equal: return not_equal(a, b);
    case Fn::less: return a < b;
    case Fn::less_equal: return a <= b;
    case Fn::bit_not: return ~a;
    case Fn::bit_and: return a & b;
    case Fn::bit_or: return a | b;
    case Fn::bit_xor: return a ^ b;
    case Fn::shift_left: return shift(a, b, true);
    case Fn::shift_right: return shift(a, b, false);
    case Fn::select: return select(a, operands[1], b);
  }
  __builtin_unreachable();
}

}  // namespace kiln::emit
