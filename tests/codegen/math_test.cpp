// The error bounds of the inline functions, against libm's long double ones.

#include <cmath>
#include <numbers>
#include <random>

#include "linked.h"

namespace kiln {
namespace {

using Real = long double;

struct Format {
  DType dtype;
  int digits, min_exponent, max_exponent;

  Real ulp(Real x) const { return std::ldexp(1.0L, std::max(std::ilogb(x), min_exponent) - digits + 1); }
  double rounded(Real x) const {
    return dtype == DType::f32 ? static_cast<float>(x) : static_cast<double>(x);
  }
};
constexpr Format f32{DType::f32, 24, -126, 127}, f64{DType::f64, 53, -1022, 1023};

std::vector<double> special_values(const Format& format) {
  const double tiniest = std::ldexp(1.0, format.min_exponent - format.digits + 1);
  const double largest = std::ldexp(2 - std::ldexp(1.0, 1 - format.digits), format.max_exponent);
  std::vector<double> values{NAN};
  for (const double x : {0.0, tiniest, 5 * tiniest, std::ldexp(1.0, format.min_exponent), 0.1, 0.5, 1.0, 1.5,
                         2.0, 2.5, 3.0, 65.0, 1e10, largest, HUGE_VAL})
    values.insert(values.end(), {x, -x});
  return values;
}

/// Every binade, the ranges where functions bend and where exp leaves the type, and the zeros of sin and cos.
std::vector<double> sweep(const Format& format) {
  std::vector<double> values = special_values(format);
  std::mt19937_64 random;
  const auto uniform = [&](double reach) { return std::uniform_real_distribution(-reach, reach)(random); };
  for (int exponent = format.min_exponent - format.digits; exponent <= format.max_exponent; ++exponent)
    for (int i = 0; i < 8; ++i) values.push_back(std::ldexp(uniform(2), exponent));
  for (int i = 0; i < 10000; ++i)
    values.insert(values.end(), {uniform(2), uniform(10), uniform(format.max_exponent), 1 + uniform(1e-3),
                                 static_cast<double>(i * i * std::numbers::pi_v<Real> / 2)});
  return values;
}

/// Infinite unless NaNs, infinities and the signs of zeros are right.
Real error_in_ulps(double actual, Real expected, const Format& format) {
  const double rounded = format.rounded(expected);
  if (std::isnan(rounded) || std::isnan(actual))
    return std::isnan(rounded) && std::isnan(actual) ? 0 : INFINITY;
  if (std::isinf(rounded) || expected == 0)
    return actual == rounded && std::signbit(actual) == std::signbit(rounded) ? 0 : INFINITY;
  return std::abs(actual - expected) / format.ulp(expected);
}

using ErrorOf = std::function<Real(double actual, Real x, Real y)>;

void expect_within(double bound, std::string_view fn, const std::vector<Array>& inputs,
                   const ErrorOf& error_of) {
  const bool is_binary = inputs.size() == 2;
  const DType dtype = inputs[0].dtype();
  const std::string text =
      is_binary ? fmt::format("graph(%x: {0}[n], %y: {0}[n]) {{\n%r = {1} %x, %y\nreturn %r\n}}", dtype, fn)
                : fmt::format("graph(%x: {0}[n]) {{\n%r = {1} %x\nreturn %r\n}}", dtype, fn);
  const std::vector<double> x = inputs.front().values<double>(), y = inputs.back().values<double>();
  for (const Cpu* cpu : host_levels()) {
    const std::vector<double> actual = run_linked(text, inputs, *cpu)[0].values<double>();
    std::vector<Real> errors(x.size());
    for (size_t i = 0; i < x.size(); ++i) errors[i] = error_of(actual[i], x[i], y[i]);
    const size_t worst = std::ranges::max_element(errors) - errors.begin();
    EXPECT_LE(errors[worst], bound) << fmt::format("{} {}({}{}) is {} on {}", dtype, fn, x[worst],
                                                   is_binary ? fmt::format(", {}", y[worst]) : "",
                                                   actual[worst], cpu->name);
  }
}

Array vector_of(const Format& format, const std::vector<double>& values) {
  return Array::of(format.dtype, {std::ssize(values)}, values);
}

void expect_ulps(double bound, std::string_view fn, Real (*reference)(Real)) {
  for (const Format& format : {f32, f64})
    expect_within(bound, fn, {vector_of(format, sweep(format))},
                  [&](double actual, Real x, Real) { return error_in_ulps(actual, reference(x), format); });
}

TEST(Math, Exp) { expect_ulps(2, "exp", expl); }
TEST(Math, Log) { expect_ulps(2, "log", logl); }
TEST(Math, Sin) { expect_ulps(5, "sin", sinl); }
TEST(Math, Cos) { expect_ulps(5, "cos", cosl); }
TEST(Math, Tanh) { expect_ulps(4, "tanh", tanhl); }
TEST(Math, Erf) { expect_ulps(5, "erf", erfl); }

/// A subnormal result may be 0.
TEST(Math, Sigmoid) {
  for (const Format& format : {f32, f64})
    expect_within(4, "sigmoid", {vector_of(format, sweep(format))}, [&](double actual, Real x, Real) {
      const Real expected = 1 / (1 + std::exp(-x));
      const bool is_flushed = actual == 0 && expected < std::ldexp(1.0, format.min_exponent);
      return is_flushed ? 0 : error_in_ulps(actual, expected, format);
    });
}

/// The error is absolute for |x| up to 1, and relative to |x| beyond.
TEST(Math, Gelu) {
  for (const auto& [format, bound] : {std::pair(f32, 5e-7), std::pair(f64, 1e-15)})
    expect_within(
        bound, "gelu", {vector_of(format, sweep(format))}, [&](double actual, Real x, Real) -> Real {
          if (std::isnan(x) || x == INFINITY) return error_in_ulps(actual, x, format);
          const Real expected = x == -INFINITY ? 0 : x / 2 * std::erfc(-x / std::numbers::sqrt2_v<Real>);
          return std::isfinite(actual) ? std::abs(actual - expected) / std::clamp<Real>(std::abs(x), 1, 1e300)
                                       : INFINITY;
        });
}

std::vector<Array> pairs(const Format& format) {
  std::vector<double> values = special_values(format);
  std::mt19937_64 random;
  for (int i = 0; i < 120; ++i)
    values.push_back(std::ldexp(std::uniform_real_distribution(-2.0, 2.0)(random), i % 16 - 8));
  return all_pairs(format.dtype, values);
}

TEST(Math, Pow) {
  for (const Format& format : {f32, f64})
    expect_within(1, "pow", pairs(format), [&](double actual, Real x, Real y) {
      return error_in_ulps(actual, std::pow(x, y), format);
    });
}

TEST(Math, PowIsExactWhereTheResultFitsTheType) {
  for (const Format& format : {f32, f64}) {
    std::vector<double> bases, exponents;
    for (int root = 2; root < 1500; ++root)
      for (const int degree : {1, 2, 4})
        for (int power = 1; std::pow(root, std::max(power, degree)) < std::ldexp(1, format.digits); ++power) {
          bases.push_back(std::ldexp(std::pow(root, degree), root % 3 * -degree));
          exponents.push_back(static_cast<double>(power) / degree);
        }
    for (int power = format.min_exponent - format.digits + 1; power <= format.max_exponent; ++power) {
      bases.push_back(2);
      exponents.push_back(power);
    }
    expect_within(
        0, "pow", {vector_of(format, bases), vector_of(format, exponents)},
        [&](double actual, Real x, Real y) { return std::abs(actual - format.rounded(std::pow(x, y))); });
  }
}

TEST(Math, TheOtherFunctionsAreExact) {
  for (const Format& format : {f32, f64}) {
    for (const char* fn : {"neg", "abs", "floor", "ceil", "round", "sqrt"})
      expect_exact(fmt::format("graph(%x: {}[n]) {{\n%r = {} %x\nreturn %r\n}}", format.dtype, fn),
                   {vector_of(format, sweep(format))});
    for (const char* fn :
         {"add", "sub", "mul", "div", "rem", "min", "max", "equal", "not_equal", "less", "less_equal"})
      expect_exact(
          fmt::format("graph(%x: {0}[n], %y: {0}[n]) {{\n%r = {1} %x, %y\nreturn %r\n}}", format.dtype, fn),
          pairs(format));
  }
}

}  // namespace
}  // namespace kiln
