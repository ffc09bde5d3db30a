#pragma once

#include <chrono>
#include <cmath>

namespace kiln::server {

using Clock = std::chrono::steady_clock;

inline Clock::duration from_seconds(double seconds) {
  return std::chrono::round<Clock::duration>(std::chrono::duration<double>(seconds));
}

inline double in_seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

/// To the microsecond.
inline double logged_seconds(Clock::duration duration) {
  return std::round(in_seconds(duration) * 1e6) / 1e6;
}

}  // namespace kiln::server
