#include "kiln/ir/primitives/elementwise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

namespace kiln {
namespace {

using enum FnInfo::Domain;

constexpr std::array<FnInfo, fn_count> table{{
    {"neg", 1, numbers, 1},
    {"abs", 1, numbers, 1},
    {"floor", 1, floats, 1},
    {"ceil", 1, floats, 1},
    {"round", 1, floats, 1},
    {"sqrt", 1, floats, 6},
    {"exp", 1, floats, 14},
    {"log", 1, floats, 24},
    {"sin", 1, floats, 40},
    {"cos", 1, floats, 40},
    {"tanh", 1, floats, 18},
    {"sigmoid", 1, floats, 20},
    {"erf", 1, floats, 18},
    {"gelu", 1, floats, 20},
    {"add", 2, numbers, 1},
    {"sub", 2, numbers, 1},
    {"mul", 2, numbers, 1},
    {"div", 2, numbers, 5},
    {"rem", 2, numbers, 40},
    {"pow", 2, numbers, 100},
    {"min", 2, any, 2},
    {"max", 2, any, 2},
    {"equal", 2, any, 1, true},
    {"not_equal", 2, any, 1, true},
    {"less", 2, any, 1, true},
    {"less_equal", 2, any, 1, true},
    {"not", 1, bits, 1},
    {"and", 2, bits, 1},
    {"or", 2, bits, 1},
    {"xor", 2, bits, 1},
    {"shift_left", 2, integers, 1},
    {"shift_right", 2, integers, 1},
    {"select", 3, any, 1},
}};

template <class T>
T compare(Fn fn, T a, T b) {
  switch (fn) {
    case Fn::equal: return a == b;
    case Fn::not_equal: return a != b;
    case Fn::less: return a < b;
    case Fn::less_equal: return a <= b;
    default: throw std::logic_error(fmt::format("{} does not apply to this element type", info(fn).name));
  }
}

template <std::integral T>
T integer_power(T base, T exponent) {
  if (std::cmp_less(exponent, 0))
    return base == 1 || std::cmp_equal(base, -1) ? (exponent % 2 == 0 ? 1 : base) : 0;
  uint64_t result = 1;
  for (uint64_t square = base, rest = exponent; rest != 0; rest /= 2, square *= square)
    if (rest % 2 == 1) result *= square;
  return static_cast<T>(result);
}

template <std::integral T>
T apply_integer(Fn fn, T a, T b, int bits) {
  const auto x = static_cast<uint64_t>(a), y = static_cast<uint64_t>(b);
  const bool negative = std::cmp_less(a, 0), by_minus_one = std::cmp_equal(b, -1);
  if ((fn == Fn::div || fn == Fn::rem) && b == 0) fail("integer division by zero");
  switch (fn) {
    case Fn::neg: return 0 - x;
    case Fn::abs: return negative ? 0 - x : x;
    case Fn::add: return x + y;
    case Fn::sub: return x - y;
    case Fn::mul: return x * y;
    case Fn::div: return by_minus_one ? static_cast<T>(0 - x) : a / b;
    case Fn::rem: return by_minus_one ? 0 : a % b;
    case Fn::pow: return integer_power(a, b);
    case Fn::min: return std::min(a, b);
    case Fn::max: return std::max(a, b);
    case Fn::bit_not: return bits == 1 ? x ^ 1 : ~x;
    case Fn::bit_and: return a & b;
    case Fn::bit_or: return a | b;
    case Fn::bit_xor: return a ^ b;
    case Fn::shift_left: return y < bits ? x << y : 0;
    case Fn::shift_right: return y < bits ? a >> y : static_cast<T>(negative ? -1 : 0);
    default: return compare(fn, a, b);
  }
}

/// Maps the operands to the result a piece at a time, which keeps a large tensor's temporaries in cache.
template <class T, class Function>
Array map(const Evaluation& in, const Function& function) {
  constexpr int64_t piece = 1024;
  Array result = in.new_result();
  std::vector<T> a(std::min(piece, result.size())), b(a.size());
  for (int64_t first = 0; first < result.size(); first += piece) {
    a.resize(std::min(piece, result.size() - first));
    b.resize(a.size());
    in[0].read<T>(first, a);
    if (in.operands.size() > 1) in[1].read<T>(first, b);
    std::ranges::transform(a, b, a.begin(), function);
    result.write<T>(first, a);
  }
  return result;
}

Array select(const Evaluation& in) {
  Array result = in[2].copy();
  const int64_t bytes = size_of(result.dtype());
  for (int64_t i = 0; i < result.size(); ++i)
    if (in[0].bytes()[i] != std::byte{0})
      std::memcpy(result.writable_bytes() + i * bytes, &in[1].bytes()[i * bytes], bytes);
  return result;
}

}  // namespace

const FnInfo& info(Fn fn) { return table.at(static_cast<size_t>(fn)); }

bool FnInfo::accepts(DType dtype) const {
  switch (domain) {
    case floats: return is_float(dtype);
    case numbers: return dtype != DType::boolean;
    case integers: return is_integer(dtype);
    case bits: return !is_float(dtype);
    case any: return true;
  }
  return false;
}

double apply(Fn fn, double a, double b, int /*bits*/) {
  switch (fn) {
    case Fn::neg: return -a;
    case Fn::abs: return std::abs(a);
    case Fn::floor: return std::floor(a);
    case Fn::ceil: return std::ceil(a);
    case Fn::round: return std::nearbyint(a);
    case Fn::sqrt: return std::sqrt(a);
    case Fn::exp: return std::exp(a);
    case Fn::log: return std::log(a);
    case Fn::sin: return std::sin(a);
    case Fn::cos: return std::cos(a);
    case Fn::tanh: return std::tanh(a);
    case Fn::sigmoid: return 1 / (1 + std::exp(-a));
    case Fn::erf: return std::erf(a);
    case Fn::gelu: return a == -HUGE_VAL ? -0.0 : 0.5 * a * std::erfc(-a / std::numbers::sqrt2);
    case Fn::add: return a + b;
    case Fn::sub: return a - b;
    case Fn::mul: return a * b;
    case Fn::div: return a / b;
    case Fn::rem: return std::fmod(a, b);
    case Fn::pow: return std::pow(a, b);
    case Fn::min: return a <= b || std::isnan(a) ? a : b;
    case Fn::max: return a >= b || std::isnan(a) ? a : b;
    default: return compare(fn, a, b);
  }
}

int64_t apply(Fn fn, int64_t a, int64_t b, int bits) { return apply_integer(fn, a, b, bits); }

uint64_t apply(Fn fn, uint64_t a, uint64_t b, int bits) { return apply_integer(fn, a, b, bits); }

TensorType Elementwise::infer(Inference& in) const {
  const FnInfo& function = info(fn);
  in.expect_operands(function.arity);
  const size_t first_value = fn == Fn::select ? 1 : 0;
  if (fn == Fn::select && in[0].dtype != DType::boolean)
    fail("expected a bool condition, got {}", in[0].dtype);
  if (!function.accepts(in[first_value].dtype)) fail("not defined for {}", in[first_value].dtype);
  for (size_t i = 1; i < in.operands.size(); ++i) {
    in.expect_same_dtype(first_value, i);
    if (in[i].shape != in[0].shape) fail("expected operands of one shape");
  }
  return {function.gives_bool ? DType::boolean : in[first_value].dtype, in[0].shape};
}

Array Elementwise::evaluate(const Evaluation& in) const {
  if (fn == Fn::select) return select(in);
  const int width = in[0].dtype() == DType::boolean ? 1 : 8 * size_of(in[0].dtype());
  return with_wide_type(in[0].dtype(), [&]<class T>(T) {
    return map<T>(in, [&](T a, T b) { return apply(fn, a, b, width); });
  });
}

TensorType Cast::infer(Inference& in) const {
  in.expect_operands(1);
  if (is_block(in[0].dtype) || is_block(to))
    fail("blocks are not cast; use quantize_blocks or dequantize_blocks");
  return {to, in[0].shape};
}

Array Cast::evaluate(const Evaluation& in) const {
  return with_wide_type(in[0].dtype(), [&]<class T>(T) { return map<T>(in, [](T a, T) { return a; }); });
}

}  // namespace kiln
