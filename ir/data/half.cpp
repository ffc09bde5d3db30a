#include "kiln/ir/data/half.h"

#include <algorithm>
#include <cmath>

namespace kiln {
namespace {

constexpr int sign_bit = 0x8000;
constexpr int exponent_bias(int mantissa_bits) { return (1 << (14 - mantissa_bits)) - 1; }
constexpr int infinity_bits(int mantissa_bits) { return 0x7fff >> mantissa_bits << mantissa_bits; }

}  // namespace

template <int MantissaBits>
Half<MantissaBits> Half<MantissaBits>::round(double value) {
  constexpr int bias = exponent_bias(MantissaBits), infinity = infinity_bits(MantissaBits);
  int magnitude = std::isnan(value) ? infinity | 1 << (MantissaBits - 1) : infinity;
  if (std::isfinite(value)) {
    const int exponent = std::max(std::ilogb(value), 1 - bias);
    const auto significand =
        static_cast<int>(std::nearbyint(std::ldexp(std::abs(value), MantissaBits - exponent)));
    // The implicit bit, and a significand that rounds up to the next power of two, carry into the exponent.
    magnitude = std::min(((exponent + bias - 1) << MantissaBits) + significand, infinity);
  }
  return {static_cast<uint16_t>((std::signbit(value) ? sign_bit : 0) | magnitude)};
}

template <int MantissaBits>
double Half<MantissaBits>::to_double() const {
  constexpr int bias = exponent_bias(MantissaBits), infinity = infinity_bits(MantissaBits);
  const int magnitude = bits & ~sign_bit;
  const int biased = std::max(magnitude >> MantissaBits, 1);
  double value = std::ldexp(magnitude - ((biased - 1) << MantissaBits), biased - bias - MantissaBits);
  if (magnitude >= infinity) value = magnitude == infinity ? INFINITY : NAN;
  return (bits & sign_bit) != 0 ? -value : value;
}

template struct Half<10>;
template struct Half<7>;

}  // namespace kiln
