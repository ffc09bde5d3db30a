#include "kiln/codegen/emit/bits.h"

#include <cmath>

#include "kiln/codegen/emit/emitter.h"
#include "kiln/ir/data/narrow.h"
#include "kiln/target/cpu.h"

namespace kiln::emit {
namespace {

constexpr int64_t f32_infinity = 0x7f800000;
constexpr int dropped_by_f16 = 13, dropped_by_bf16 = 16;

Expr round_off_bits(Expr bits, int dropped) {
  return (bits + ((1 << (dropped - 1)) - 1) + ((bits >> dropped) & 1)) >> dropped;
}

/// Rounds to f32 towards the odd neighbour, which makes rounding that again to a half correct.
Expr to_f32_keeping_inexactness(Expr value) {
  if (value.dtype() == DType::f32 || widens(value.dtype(), DType::f32)) return convert(value, DType::f32);
  const Expr exact = convert(value, DType::f64), nearest = convert(exact, DType::f32),
             back = convert(nearest, DType::f64);
  const Expr towards_zero = reinterpret(nearest, DType::u32) - convert(abs(back) > abs(exact), DType::u32);
  return reinterpret(towards_zero | convert(not_equal(back, exact), DType::u32), DType::f32);
}

Expr half_from_bits(Expr bits, DType half) {
  if (const auto extended = half == DType::f16 ? emitter().extend_f16(bits) : std::nullopt) return *extended;
  const Expr wide = convert(bits, DType::u32);
  if (half == DType::bf16) return reinterpret(wide << dropped_by_bf16, DType::f32);
  const Expr magnitude = (wide & 0x7fff) << dropped_by_f16;
  const Expr rescaled = reinterpret(reinterpret(magnitude, DType::f32) * 0x1p112, DType::u32);
  const Expr is_finite = (wide & 0x7fff) < 0x7c00;
  return reinterpret(select(is_finite, rescaled, magnitude | f32_infinity) | ((wide & 0x8000) << 16),
                     DType::f32);
}

Expr half_to_bits(Expr value, DType half) {
  value = to_f32_keeping_inexactness(value);
  if (const auto rounded = half == DType::f16 ? emitter().round_to_f16(value) : std::nullopt) return *rounded;
  const Expr bits = reinterpret(value, DType::u32), magnitude = bits & 0x7fffffff,
             is_nan = magnitude > f32_infinity;
  if (half == DType::bf16)
    return convert(select(is_nan, (bits >> dropped_by_bf16) | 0x40, round_off_bits(bits, dropped_by_bf16)),
                   DType::u16);
  const Expr normal = lesser(round_off_bits(magnitude - (112 << 23), dropped_by_f16), 0x7c00);
  // Beside 0.5, an f32's last bit is worth as much as that of a subnormal f16.
  const Expr subnormal = reinterpret(abs(value) + 0.5, DType::u32) & 0x7ff;
  const Expr rounded = select(is_nan, 0x7e00, select(abs(value) < 0x1p-14, subnormal, normal));
  return convert(rounded | ((bits >> 16) & 0x8000), DType::u16);
}

Expr narrow_float_from_bits(Expr bits, const NarrowFloat& type) {
  const Expr code = convert(bits, DType::i32), magnitude = code & (type.sign_bit - 1);
  const Expr normal =
      reinterpret((magnitude << (23 - type.mantissa_bits)) + ((127 - type.bias) << 23), DType::f32);
  const Expr subnormal = convert(magnitude, DType::f32) * std::ldexp(1, 1 - type.bias - type.mantissa_bits);
  Expr value = select(magnitude < (1 << type.mantissa_bits), subnormal, normal);
  if (type.has_nan()) value = select(magnitude > type.largest, NAN, value);
  if (type.has_infinity()) value = select(equal(magnitude, type.overflow), HUGE_VAL, value);
  value = select(not_equal(code & type.sign_bit, 0), -value, value);
  return type.has_negative_zero() ? value : select(equal(code, type.nan), NAN, value);
}

Expr narrow_float_to_bits(Expr value, const NarrowFloat& type) {
  value = to_f32_keeping_inexactness(value);
  const Expr bits = reinterpret(value, DType::i32), magnitude = bits & 0x7fffffff;
  const int dropped = 23 - type.mantissa_bits;
  const Expr normal = lesser(round_off_bits(magnitude - ((127 - type.bias) << 23), dropped), type.overflow);
  const Expr subnormal = reinterpret(abs(value) + std::ldexp(1, 1 - type.bias + dropped), DType::i32) & 0xff;
  const Expr rounded = select(magnitude > f32_infinity, type.nan,
                              select(abs(value) < std::ldexp(1, 1 - type.bias), subnormal, normal));
  const Expr has_sign = type.has_negative_zero() ? bits < 0 : (bits < 0) & not_equal(rounded, 0);
  return convert(select(has_sign, rounded | type.sign_bit, rounded), DType::u8);
}

}  // namespace

DType stored_type(DType dtype) {
  return is_half(dtype) ? DType::u16 : dtype == DType::boolean || is_narrow(dtype) ? DType::u8 : dtype;
}

Expr from_bits(Expr bits, DType dtype) {
  if (is_half(dtype)) return half_from_bits(bits, dtype);
  if (!is_narrow(dtype)) return convert(bits, dtype);
  if (is_float(dtype)) return narrow_float_from_bits(bits, narrow_float(dtype));
  const int unused = 8 - bits_of(dtype);
  return (convert(bits, compute_type(dtype)) << unused) >> unused;
}

Expr to_bits(Expr value, DType dtype) {
  if (is_half(dtype)) return half_to_bits(value, dtype);
  if (!is_narrow(dtype)) return convert(value, stored_type(dtype));
  if (is_float(dtype)) return narrow_float_to_bits(value, narrow_float(dtype));
  if (is_float(value.dtype()))
    value = greater(lesser(convert(value, DType::i32), static_cast<int>(highest_narrow(dtype))),
                    static_cast<int>(lowest_narrow(dtype)));
  return convert(value, DType::u8) & ((1 << bits_of(dtype)) - 1);
}

Expr cast(Expr value, DType to) {
  return compute_type(to) == to ? convert(value, to) : from_bits(to_bits(value, to), to);
}

}  // namespace kiln::emit
