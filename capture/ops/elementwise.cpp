#include "kiln/capture/ops/elementwise.h"

#include <cmath>

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/ir/primitives/bitcast.h"
#include "kiln/support/limits.h"

namespace kiln::ops {
namespace {

Tensor map(Fn fn, const Tensors& operands) { return emit(Elementwise{fn}, broadcast_tensors(operands)); }

Tensor binary(Fn fn, const Operand& a, const Operand& b) {
  const DType dtype = common_type({a, b});
  return map(fn, {a.as(dtype), b.as(dtype)});
}

Tensor rounded(Fn fn, const Tensor& x) { return is_float(x.dtype()) ? map(fn, {x}) : x; }

Tensor truth(const Operand& x) { return cast(x, DType::boolean); }

/// Where truncating division differs from flooring division, given its remainder.
Tensor rounds_up(const Tensor& rest, const Tensor& divisor) {
  return (rest != 0) & ((rest < 0) != (divisor < 0));
}

/// The floored quotient, if both are a few sizes and the divisors are positive.
std::optional<Tensor> quotient_of_sizes(const Operand& a, const Operand& b) {
  const DType dtype = common_type({a, b});
  if (dtype != DType::i64 && dtype != DType::i32) return std::nullopt;
  const auto is_list = [](const Tensor& x) {
    return x.rank() <= 1 && is_static(x.shape()) && x.type().elements().constant() <= highest_rank;
  };
  if (!is_list(a) || !is_list(b) || !known_dims(a) || !known_dims(b)) return std::nullopt;
  const Tensors both = broadcast_tensors({a.as(dtype), b.as(dtype)});
  auto sizes = known_dims(both[0]);
  const auto divisors = sizes ? known_dims(both[1]) : std::nullopt;
  if (!divisors || is_static(joined(*sizes, *divisors))) return std::nullopt;
  for (size_t i = 0; i < sizes->size(); ++i) {
    if (!provably_at_most(1, (*divisors)[i])) return std::nullopt;
    (*sizes)[i] = floor_div((*sizes)[i], (*divisors)[i]);
  }
  return cast(from_dims(*sizes, evaluate(both[0].shape())), dtype);
}

}  // namespace

Tensor cast(const Operand& x, DType dtype) { return x.dtype() == dtype ? Tensor(x) : emit(Cast{dtype}, {x}); }

Tensor bitcast(const Operand& x, DType dtype) {
  if (dtype == x.dtype()) return x;
  // A bool is stored as the byte 0 or 1.
  if (x.dtype() == DType::boolean) return bitcast(cast(x, DType::u8), dtype);
  return dtype == DType::boolean ? bitcast(x, DType::u8) != 0 : emit(Bitcast{dtype}, {x});
}

Tensor negative(const Operand& x) { return map(Fn::neg, {x}); }
Tensor abs(const Operand& x) { return map(Fn::abs, {x}); }
Tensor sign(const Operand& x) { return where(x > 0, 1, where(x < 0, -ones_like(x), x)); }
Tensor square(const Operand& x) { return x * x; }
Tensor reciprocal(const Operand& x) { return 1 / x; }
Tensor floor(const Operand& x) { return rounded(Fn::floor, x); }
Tensor ceil(const Operand& x) { return rounded(Fn::ceil, x); }
Tensor trunc(const Operand& x) { return is_float(x.dtype()) ? where(x < 0, ceil(x), floor(x)) : Tensor(x); }
Tensor round(const Operand& x) { return rounded(Fn::round, x); }

Tensor add(const Operand& a, const Operand& b) { return binary(Fn::add, a, b); }
Tensor subtract(const Operand& a, const Operand& b) { return binary(Fn::sub, a, b); }
Tensor multiply(const Operand& a, const Operand& b) { return binary(Fn::mul, a, b); }

Tensor divide(const Operand& a, const Operand& b) {
  const DType dtype = float_type(common_type({a, b}));
  return map(Fn::div, {a.as(dtype), b.as(dtype)});
}

Tensor trunc_divide(const Operand& a, const Operand& b) { return trunc(binary(Fn::div, a, b)); }

Tensor floor_divide(const Operand& a, const Operand& b) {
  if (const auto quotient = quotient_of_sizes(a, b)) return *quotient;
  const Tensor rest = fmod(a, b), divisor = b.as(rest.dtype());
  const Tensor excess = cast(rounds_up(rest, divisor), rest.dtype());
  if (!is_float(rest.dtype())) return trunc_divide(a, b) - excess;
  // floor(a / b) would be one too large where the quotient rounds up to a whole number, as 1 / 0.1 does.
  return where(divisor == 0, a / divisor, round((a - rest) / divisor) - excess);
}

Tensor remainder(const Operand& a, const Operand& b) {
  if (const auto quotient = quotient_of_sizes(a, b)) return a - *quotient * b;
  const Tensor rest = fmod(a, b), divisor = b.as(rest.dtype());
  return is_unsigned_integer(rest.dtype()) ? rest : where(rounds_up(rest, divisor), rest + divisor, rest);
}

Tensor fmod(const Operand& a, const Operand& b) { return binary(Fn::rem, a, b); }
Tensor pow(const Operand& base, const Operand& exponent) { return binary(Fn::pow, base, exponent); }
Tensor minimum(const Operand& a, const Operand& b) { return binary(Fn::min, a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return binary(Fn::max, a, b); }

Tensor clip(const Operand& x, const Operand& low, const Operand& high) {
  return minimum(maximum(x, low), high);
}

Tensor equal(const Operand& a, const Operand& b) { return binary(Fn::equal, a, b); }
Tensor not_equal(const Operand& a, const Operand& b) { return binary(Fn::not_equal, a, b); }
Tensor less(const Operand& a, const Operand& b) { return binary(Fn::less, a, b); }
Tensor less_equal(const Operand& a, const Operand& b) { return binary(Fn::less_equal, a, b); }
Tensor greater(const Operand& a, const Operand& b) { return less(b, a); }
Tensor greater_equal(const Operand& a, const Operand& b) { return less_equal(b, a); }
Tensor isnan(const Operand& x) { return not_equal(x, x); }
Tensor isinf(const Operand& x) { return abs(x.as(float_type(x.dtype()))) == INFINITY; }
Tensor isfinite(const Operand& x) { return abs(x.as(float_type(x.dtype()))) < INFINITY; }

Tensor where(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  const DType dtype = common_type({if_true, if_false});
  return map(Fn::select, {truth(condition), if_true.as(dtype), if_false.as(dtype)});
}

Tensor masked_fill(const Operand& x, const Operand& mask, const Operand& value) {
  return where(broadcast_to(mask, x.shape()), full_like(x, value), x);
}

Tensor heaviside(const Operand& x, const Operand& at_zero) {
  return where(x == 0, at_zero.as(x.dtype()), where(isnan(x), x, x > 0));
}

Tensor logical_not(const Operand& x) { return ~truth(x); }
Tensor logical_and(const Operand& a, const Operand& b) { return truth(a) & truth(b); }
Tensor logical_or(const Operand& a, const Operand& b) { return truth(a) | truth(b); }
Tensor logical_xor(const Operand& a, const Operand& b) { return truth(a) ^ truth(b); }

Tensor bitwise_not(const Operand& x) { return map(Fn::bit_not, {x}); }
Tensor bitwise_and(const Operand& a, const Operand& b) { return binary(Fn::bit_and, a, b); }
Tensor bitwise_or(const Operand& a, const Operand& b) { return binary(Fn::bit_or, a, b); }
Tensor bitwise_xor(const Operand& a, const Operand& b) { return binary(Fn::bit_xor, a, b); }
Tensor left_shift(const Operand& x, const Operand& bits) { return binary(Fn::shift_left, x, bits); }
Tensor right_shift(const Operand& x, const Operand& bits) { return binary(Fn::shift_right, x, bits); }

Tensor signbit(const Operand& x) {
  const Tensor number = x.as(float_type(x.dtype()));
  const int64_t size = size_of(number.dtype());
  return bitcast(number, size == 2 ? DType::i16 : size == 4 ? DType::i32 : DType::i64) < 0;
}

Tensor copysign(const Operand& magnitude, const Operand& sign) {
  const Tensor size = abs(magnitude);
  return where(signbit(sign), -size, size);
}

}  // namespace kiln::ops
