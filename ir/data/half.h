#pragma once

#include <cstdint>

namespace kiln {

/// A 16-bit binary float with `MantissaBits` stored bits: 10 for f16, 7 for bf16.
template <int MantissaBits>
struct Half {
  /// Rounds to nearest, ties to even.
  static Half round(double value);
  double to_double() const;

  uint16_t bits;
};

using Float16 = Half<10>;
using BFloat16 = Half<7>;

}  // namespace kiln
