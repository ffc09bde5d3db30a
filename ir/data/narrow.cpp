#include "kiln/ir/data/narrow.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace kiln {

const NarrowFloat& narrow_float(DType dtype) {
  static constexpr std::array<NarrowFloat, 5> floats{{
      {0x80, 3, 7, 0x7e, 0x7f, 0x7f},   // f8e4m3fn
      {0x80, 3, 8, 0x7f, 0x80, 0x80},   // f8e4m3fnuz
      {0x80, 2, 15, 0x7b, 0x7c, 0x7e},  // f8e5m2
      {0x80, 2, 16, 0x7f, 0x80, 0x80},  // f8e5m2fnuz
      {0x08, 1, 1, 0x07, 0x07, 0x00},   // f4e2m1
  }};
  return floats.at(static_cast<size_t>(dtype) - arithmetic_dtype_count);
}

double narrow_value(uint8_t code, DType dtype) {
  const int top_bit = 1 << (bits_of(dtype) - 1), magnitude = code & (top_bit - 1), top = code & top_bit;
  if (!is_float(dtype)) return is_signed_integer(dtype) ? magnitude - top : magnitude + top;
  const NarrowFloat& type = narrow_float(dtype);
  if (code == type.sign_bit && !type.has_negative_zero()) return NAN;
  const int biased = std::max(magnitude >> type.mantissa_bits, 1);
  double value =
      std::ldexp(magnitude - ((biased - 1) << type.mantissa_bits), biased - type.bias - type.mantissa_bits);
  if (magnitude > type.largest) value = type.has_infinity() && magnitude == type.overflow ? HUGE_VAL : NAN;
  return top != 0 ? -value : value;
}

uint8_t narrow_code(double value, DType dtype) {
  if (!is_float(dtype)) {
    const double within =
        std::isnan(value) ? 0 : std::clamp(value, lowest_narrow(dtype), highest_narrow(dtype));
    return static_cast<int>(within) & ((1 << bits_of(dtype)) - 1);
  }
  const NarrowFloat& type = narrow_float(dtype);
  int magnitude = std::isnan(value) ? type.nan : type.overflow;
  if (std::isfinite(value)) {
    const int exponent = std::max(std::ilogb(value), 1 - type.bias);
    const double significand = std::nearbyint(std::ldexp(std::abs(value), type.mantissa_bits - exponent));
    magnitude = std::min(((exponent + type.bias - 1) << type.mantissa_bits) + static_cast<int>(significand),
                         type.overflow);
  }
  const bool has_sign = std::signbit(value) && (magnitude != 0 || type.has_negative_zero());
  return magnitude | (has_sign ? type.sign_bit : 0);
}

double lowest_narrow(DType dtype) {
  return is_unsigned_integer(dtype) ? 0 : -highest_narrow(dtype) - (is_float(dtype) ? 0 : 1);
}

double highest_narrow(DType dtype) {
  if (is_float(dtype)) return narrow_value(narrow_float(dtype).largest, dtype);
  return (1 << (bits_of(dtype) - (is_signed_integer(dtype) ? 1 : 0))) - 1;
}

}  // namespace kiln
