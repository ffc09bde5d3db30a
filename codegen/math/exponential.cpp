// exp and log, and the functions that are built on them.

#include <cmath>
#include <numbers>

#include "kiln/codegen/math/double_double.h"
#include "kiln/codegen/math/functions.h"
#include "kiln/codegen/math/polynomial.h"

namespace kiln::emit {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;
constexpr long double precise_ln2 = std::numbers::ln2_v<long double>;

struct Format {
  explicit Format(Expr x)
      : bits(by_precision(x, DType::i32, DType::i64)),
        mantissa(by_precision(x, 23, 52)),
        bias(by_precision(x, 127, 1023)) {}

  /// Adding this to a small number rounds it, and leaves the biased integer in the sum's low bits.
  double rounder() const { return std::ldexp(1.5, mantissa) + bias; }
  /// Two to the power of the integer in such a sum. An exponent of `-bias` gives zero.
  Expr power_of_two(Expr sum) const { return reinterpret(reinterpret(sum, bits) << mantissa, sum.dtype()); }

  DType bits;
  int mantissa;
  int bias;
};

/// ln 2 in two parts, the first so short that multiplying it by an exponent is exact.
constexpr double ln2_high = 355.0 / 512;
constexpr double ln2_low = -2.1219444005469058e-4;

/// exp(x) as `2^n * (1 + fraction)`.
struct Exponential {
  explicit Exponential(Expr x) : format(x), sum(multiply_add(x, log2e, format.rounder())), fraction(x) {
    const Expr n = sum - format.rounder();
    const Expr r = multiply_add(n, -ln2_low, multiply_add(n, -ln2_high, x));
    const auto curvature = [](long double t) { return (std::expm1(t) - t) / (t * t); };
    fraction =
        multiply_add(r * r, polynomial(r, fit_polynomial(curvature, -0.35, 0.35, by_precision(x, 4, 10))), r);
  }

  Format format;
  Expr sum;
  Expr fraction;
};

/// For an `x` whose result is far from overflowing.
Expr exp_minus_one(Expr x) {
  const Exponential e(x);
  const Expr scale = e.format.power_of_two(e.sum);
  return multiply_add(scale, e.fraction, scale - 1);
}

/// `2^(x * factor)` for a product from `-bias` to 0. Exactly 1 at 0.
Expr power_of_two(Expr x, double factor, std::optional<int> degree = std::nullopt) {
  const Format format(x);
  const Expr sum = factor == 1 ? x + format.rounder() : multiply_add(x, factor, format.rounder());
  const Expr minus_n = format.rounder() - sum;
  const Expr f = factor == 1 ? x + minus_n : multiply_add(x, factor, minus_n);
  const auto slope = [](long double t) { return std::expm1(t * precise_ln2) / t; };
  const auto coefficients = fit_polynomial(slope, -0.5, 0.5, degree.value_or(by_precision(x, 5, 12)) - 1,
                                           [](long double t) { return t; });
  return polynomial(f, joined({1.0}, coefficients)) * format.power_of_two(sum);
}

/// `x * 2^n` for a whole `n`. Scaling in two steps reaches both infinity and the subnormals.
Expr times_power_of_two(Expr x, Expr n) {
  const Format format(x);
  const Expr first = multiply_add(n, 0.5, format.rounder());
  const Expr second = n - (first - format.rounder()) + format.rounder();
  return x * format.power_of_two(first) * format.power_of_two(second);
}

/// A positive, finite `x` as `2^n * m`, with m between the roots of a half and of two.
std::pair<Expr, Expr> exponent_and_mantissa(Expr x) {
  const Format format(x);
  const Expr is_subnormal = x < std::ldexp(1.0, 1 - format.bias);
  const Expr bits = reinterpret(select(is_subnormal, x * std::ldexp(1.0, format.mantissa), x), format.bits);
  const Expr exponent =
      (bits - reinterpret(convert(std::sqrt(0.5), x.dtype()), format.bits)) >> format.mantissa;
  const Expr n = exponent - select(is_subnormal, convert(format.mantissa, format.bits), 0);
  return {convert(convert(n, DType::i32), x.dtype()),
          reinterpret(bits - (exponent << format.mantissa), x.dtype())};
}

DoubleDouble long_ln2() { return {ln2, 0x1.abc9e3b39803fp-56}; }

/// Of a positive, finite f64, to about 65 bits: `2 * atanh(s)` by its Taylor series.
DoubleDouble long_log(Expr x) {
  const auto [n, m] = exponent_and_mantissa(x);
  const DoubleDouble s = (m - 1) / DoubleDouble::sum(m, 1.0), square = s * s, cube = square * s;
  std::vector<double> coefficients;
  for (int power = 5; power <= 27; power += 2) coefficients.push_back(2.0 / power);
  const Expr rest = cube.high * square.high * polynomial(square.high, coefficients);
  const DoubleDouble two_thirds{2.0 / 3, 0x1.5555555555555p-55};
  return long_ln2() * n + (DoubleDouble(s.high * 2, s.low * 2) + (cube * two_thirds + rest));
}

/// For an `x` within about 750 of zero. Before its last rounding it has about 58 bits.
Expr long_exp(const DoubleDouble& x) {
  const Expr n = round_even(x.high * log2e);
  const DoubleDouble r = x + long_ln2() * -n, square = r * r;
  std::vector<double> coefficients{1.0 / 6};
  for (int power = 4; power <= 15; ++power) coefficients.push_back(coefficients.back() / power);
  const Expr rest = square.high * r.high * polynomial(r.high, coefficients);
  return times_power_of_two((r + Expr(1.0) + DoubleDouble(square.high * 0.5, square.low * 0.5 + rest)).high,
                            n);
}

}  // namespace

Expr exp(Expr x) {
  const Format format(x);
  const Exponential e(
      lesser((format.bias + 2) * ln2, greater(-(format.bias + format.mantissa + 2) * ln2, x)));
  return times_power_of_two(e.fraction + 1, e.sum - format.rounder());
}

Expr exp_of_nonpositive(Expr x) { return power_of_two(greater(-Format(x).bias * ln2, x), log2e); }

Expr rough_exp_of_nonpositive(Expr x) { return power_of_two(greater(-Format(x).bias * ln2, x), log2e, 3); }

Expr log(Expr x) {
  const auto [n, m] = exponent_and_mantissa(x);
  const Expr f = m - 1, s = f / (m + 1), z = s * s;
  const auto series = [](long double t) { return 2 * (std::atanh(std::sqrt(t)) / std::sqrt(t) - 1) / t; };
  const auto coefficients =
      fit_polynomial(series, 0, 0.0295, by_precision(x, 2, 7), [](long double t) { return t; });
  // log(m) = 2s + s * z * series(z), and 2s = f - s * f, whose first term is exact.
  const Expr correction = s * multiply_add(z, polynomial(z, coefficients), -f);
  const Expr result = multiply_add(n, ln2_high, f + multiply_add(n, ln2_low, correction));
  const Expr special = select(equal(x, 0), -HUGE_VAL, select(x < 0, std::nan(""), x));
  return select((x > 0) & (x < HUGE_VAL), result, special);
}

Expr log_one_plus(Expr x) {
  // The second term puts back what rounding the sum lost.
  const Expr rounded = x + 1;
  return log(rounded) + (x - (rounded - 1)) / rounded;
}

Expr log_add_exp(Expr a, Expr b) {
  return compute(Fn::max, {a, b}) + log_one_plus(exp(select(equal(a, b), 0, -abs(a - b))));
}

Expr power_of_magnitude(Expr base, Expr exponent) {
  const Expr x = convert(abs(base), DType::f64), y = convert(exponent, DType::f64), logarithm = y * log(x);
  if (base.dtype() != DType::f64) return exp(logarithm);
  // Beyond this the result is zero or infinite. The factors of `long_exp` then need not be finite.
  constexpr double limit = 750;
  const Expr extreme = select(logarithm > 0, HUGE_VAL, select(logarithm < 0, 0.0, logarithm));
  return select(abs(logarithm) < limit, long_exp(long_log(x) * y), extreme);
}

Expr sigmoid(Expr x) {
  // One step of scaling will do: it ends in zero or infinity, and only subnormal results are lost.
  const Format format(x);
  const Exponential e(lesser((format.bias + 1) * ln2, greater(-format.bias * ln2, -x)));
  return 1 / multiply_add(e.fraction + 1, format.power_of_two(e.sum), 1);
}

Expr tanh(Expr x) {
  const Expr t = exp_minus_one(lesser(by_precision(x, 20, 40), abs(x + x)));
  return copy_sign(t / (t + 2), x);
}

Expr erf(Expr x) {
  // log(erfc(a)) / a is smooth all the way to where erf is 1.
  const long double middle = by_precision(x, 2.0L, 3.0L);
  const Expr a = lesser(static_cast<double>(2 * middle), abs(x));
  const auto exponent = [&](long double t) {
    const long double at = t + middle;
    return (at < 0.5 ? std::log1p(-std::erf(at)) : std::log(std::erfc(at))) / at;
  };
  const auto coefficients = fit_polynomial(exponent, -middle, middle, by_precision(x, 11, 30));
  return copy_sign(exp_minus_one(a * polynomial(a - static_cast<double>(middle), coefficients)), x);
}

Expr gelu(Expr x) {
  // Minus infinity times its weight of zero would be NaN.
  if (x.dtype() == DType::f64) return greater(-10, x) * multiply_add(erf(x * std::sqrt(0.5)), 0.5, 0.5);
  // gelu(x) = max(x, 0) - |x| * tail(|x|), where the logarithm of the normal tail is nearly a parabola.
  constexpr double limit = 6;
  const auto tail = [](long double t) { return std::erfc(t / std::numbers::sqrt2_v<long double>) / 2; };
  const auto coefficients = fit_polynomial([&](long double t) { return std::log2(tail(t)); }, 0, limit, 6,
                                           [&](long double t) { return tail(t) + 1e-4L; });
  const Expr a = lesser(limit, abs(x));
  // Beyond the limit the tail is zero, as it is when written out, where erf has rounded to 1.
  return multiply_add(select(a < limit, -a, 0), power_of_two(polynomial(a, coefficients), 1), greater(0, x));
}

}  // namespace kiln::emit
