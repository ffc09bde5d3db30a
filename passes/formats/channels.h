#pragma once

#include <algorithm>
#include <cmath>
#include <optional>

#include "kiln/ir/shape/type.h"

namespace kiln {

/// What calibration has found out about each channel of a product's input. The numbers are small integers, so
/// that options hold them exactly.
struct Channels {
  static constexpr double steps_in_an_octave = 8, steps_in_a_scale = 16;
  /// These keep scales, their inverses and centres well within an f32.
  static constexpr int64_t largest_log_scale = 800, largest_centre = 1 << 24;

  Ints log_scales;
  Ints centres;
  /// For int8. With a zero point, the scales are the fixed steps of the input's bytes. Without one they only
  /// even out the channels, and each row gets its step as the model runs.
  std::optional<int64_t> zero;

  double scale(size_t channel) const {
    return static_cast<float>(std::exp2(log_scales[channel] / steps_in_an_octave));
  }
  double centre(size_t channel) const {
    return static_cast<float>(centres[channel] / steps_in_a_scale * scale(channel));
  }
  /// Rounds the scale up.
  void add(double scale, double centre) {
    const auto within = [](double number, double largest) {
      return std::llround(std::clamp(number, -largest, largest));
    };
    log_scales.push_back(within(std::ceil(std::log2(scale) * steps_in_an_octave), largest_log_scale));
    centres.push_back(within(centre / this->scale(centres.size()) * steps_in_a_scale, largest_centre));
  }

  bool operator==(const Channels&) const = default;
};

}  // namespace kiln
