#pragma once

#include <chrono>

namespace kiln::server {

using Clock = std::chrono::steady_clock;

inline Clock::duration from_seconds(double seconds) {
  return std::chrono::round<Clock::duration>(std::chrono::duration<double>(seconds));
}

inline double in_seconds(Clock::duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace kiln::server
