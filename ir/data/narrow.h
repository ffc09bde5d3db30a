// The element types of eight bits and fewer.
#pragma once

#include "kiln/support/dtype.h"

namespace kiln {

/// A code is a sign bit above a magnitude, which is an exponent above a mantissa.
struct NarrowFloat {
  int sign_bit;
  int mantissa_bits;
  int bias;
  int largest;   // the greatest finite magnitude
  int overflow;  // what anything greater becomes: an infinity, a NaN or `largest`
  int nan;       // what a NaN becomes; `sign_bit` if the type has no negative zero

  bool has_infinity() const { return overflow > largest && overflow != nan; }
  bool has_nan() const { return overflow > largest; }
  bool has_negative_zero() const { return overflow != sign_bit; }
};
const NarrowFloat& narrow_float(DType dtype);

double narrow_value(uint8_t code, DType dtype);
/// As `cast` does: a float rounds to the nearest narrow float, or truncates and saturates to an integer.
uint8_t narrow_code(double value, DType dtype);
/// The least and greatest finite values.
double lowest_narrow(DType dtype);
double highest_narrow(DType dtype);

}  // namespace kiln
