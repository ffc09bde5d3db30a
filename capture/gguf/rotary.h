#pragma once

#include "kiln/ir/data/array.h"

namespace kiln::gguf {

/// How positions turn the pairs of a head.
struct Rotary {
  /// [positions, 2, pairs]: the cosines and sines of each position's angles. Each pair's frequency is first
  /// divided by its number in `divisors`.
  Literal table(int64_t positions, const std::vector<double>& divisors) const;

  int64_t width;  // the part of a head that turns
  double base;
  double factor;  // positions are divided by this
  double gain;    // of the turned pairs
  /// Pairs that turn often within the original context keep their frequency, and the gain grows with the
  /// factor.
  bool is_yarn;
  int64_t original_context;
};

}  // namespace kiln::gguf
