#include "kiln/capture/torch/reals.h"

#include <algorithm>
#include <array>
#include <map>

#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/math.h"
#include "kiln/capture/ops/sizes.h"

namespace kiln::torch {
namespace {

/// Each function comes for tensors, and for bounds where it has its extremes at the ends of a range.
struct Unary {
  Tensor (*of_tensor)(const Operand&);
  double (*of_bound)(double) = nullptr;
};

struct Binary {
  Tensor (*of_tensors)(const Operand&, const Operand&);
  double (*of_bounds)(double, double) = nullptr;
};

constexpr Unary same{[](const Operand& x) { return Tensor(x); }, [](double x) { return x; }};
constexpr Unary down{ops::floor, [](double x) { return std::floor(x); }};
constexpr Unary up{ops::ceil, [](double x) { return std::ceil(x); }};
constexpr Unary to_zero{ops::trunc, [](double x) { return std::trunc(x); }};
constexpr Unary to_even{ops::round, [](double x) { return std::nearbyint(x); }};
constexpr Unary root{ops::sqrt, [](double x) { return std::sqrt(x); }};
constexpr Binary quotient{ops::divide, [](double a, double b) { return a / b; }};
constexpr Binary smaller{ops::minimum, [](double a, double b) { return std::min(a, b); }};
constexpr Binary larger{ops::maximum, [](double a, double b) { return std::max(a, b); }};

const std::map<std::string_view, Unary>& roundings() {
  static const std::map<std::string_view, Unary> table{
      {"FloorToInt", down}, {"floor", down},  {"CeilToInt", up},
      {"ceiling", up},      {"ceil", up},     {"TruncToInt", to_zero},
      {"trunc", to_zero},   {"int", to_zero}, {"RoundToInt", to_even},
      {"round", to_even}};
  return table;
}

const std::map<std::string_view, Unary>& unary_functions() {
  static const std::map<std::string_view, Unary> table{{"Float", same},
                                                       {"ToFloat", same},
                                                       {"float", same},
                                                       {"sym_float", same},
                                                       {"TruncToFloat", to_zero},
                                                       {"Abs", {ops::abs}},
                                                       {"abs", {ops::abs}},
                                                       {"OpaqueUnaryFn_sqrt", root},
                                                       {"_sym_sqrt", root},
                                                       {"sqrt", root},
                                                       {"OpaqueUnaryFn_log2", {ops::log2}},
                                                       {"log2", {ops::log2}}};
  return table;
}

const std::map<std::string_view, Binary>& binary_functions() {
  static const std::map<std::string_view, Binary> table{
      {"Add", {ops::add, [](double a, double b) { return a + b; }}},
      {"Sub", {ops::subtract, [](double a, double b) { return a - b; }}},
      {"Mul", {ops::multiply, [](double a, double b) { return a * b; }}},
      {"Rational", quotient},
      {"IntTrueDiv", quotient},
      {"FloatTrueDiv", quotient},
      {"Pow", {ops::pow}},
      {"FloatPow", {ops::pow}},
      {"Min", smaller},
      {"min", smaller},
      {"sym_min", smaller},
      {"Max", larger},
      {"max", larger},
      {"sym_max", larger}};
  return table;
}

Real spanning(const Tensor& value, std::initializer_list<double> ends) {
  if (std::ranges::any_of(ends, [](double end) { return std::isnan(end); })) return {value};
  return {value, std::min(ends), std::max(ends)};
}

Real applied(const Unary& function, const Real& x) {
  const Tensor value = function.of_tensor(x.value);
  return function.of_bound ? spanning(value, {function.of_bound(x.least), function.of_bound(x.most)})
                           : Real{value};
}

Real applied(const Binary& function, const Real& a, const Real& b) {
  const auto [of_tensors, of_bounds] = function;
  const Tensor value = of_tensors(a.value, b.value);
  const bool has_pole = of_bounds == quotient.of_bounds && b.least <= 0 && b.most >= 0;
  if (!of_bounds || has_pole) return {value};
  return spanning(value, {of_bounds(a.least, b.least), of_bounds(a.least, b.most), of_bounds(a.most, b.least),
                          of_bounds(a.most, b.most)});
}

/// Up to here, an f64 holds every integer.
constexpr double largest_exact = 0x1p53;

}  // namespace

Real Real::of(double number) { return spanning(Operand(number).as(DType::f64), {number}); }

Real Real::of(Dim size) {
  const auto [least, most] = size.bounds();
  Real real{Operand(size).as(DType::f64)};
  if (least != -unbounded) real.least = static_cast<double>(least);
  if (most != unbounded) real.most = static_cast<double>(most);
  return real;
}

bool is_real_function(std::string_view name, size_t operands) {
  return operands == 1 ? unary_functions().contains(name) : operands > 1 && binary_functions().contains(name);
}

Real apply_real_function(std::string_view name, const std::vector<Real>& operands) {
  if (operands.size() == 1) return applied(unary_functions().at(name), operands[0]);
  Real result = operands[0];
  for (size_t i = 1; i < operands.size(); ++i)
    result = applied(binary_functions().at(name), result, operands[i]);
  return result;
}

bool is_rounding(std::string_view name) { return roundings().contains(name); }

Dim round_real(std::string_view name, const Real& x) {
  const auto [value, least, most] = applied(roundings().at(name), x);
  const Tensor integer = ops::cast(value, DType::i64);
  if (std::abs(least) > largest_exact) return ops::to_dim(integer);
  const int64_t offset = std::min<int64_t>(std::llround(least), 0);
  return ops::to_size(integer - offset, most > largest_exact ? unbounded : std::llround(most) - offset) +
         offset;
}

}  // namespace kiln::torch
