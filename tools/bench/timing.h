#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

namespace kiln::tools {

using Clock = std::chrono::steady_clock;

/// The warm-up lasts this share of the time that is measured.
constexpr double warm_up_share = 0.1;

struct Measurement {
  double first_ms = 0;
  std::vector<double> latencies_ms;  ///< Once it is warm. In a stream, from each push until its pop.
  double items_per_second = 0;
};

inline double milliseconds(Clock::duration duration) {
  return std::chrono::duration<double, std::milli>(duration).count();
}

/// The least sample that this share of the samples do not exceed.
inline double quantile(std::vector<double> samples, double share) {
  const auto rank = static_cast<ptrdiff_t>(std::ceil(share * static_cast<double>(samples.size()))) - 1;
  std::ranges::nth_element(samples, samples.begin() + rank);
  return samples[rank];
}

/// Calls `action` at least once, and until the time is up or it has run `most_calls` times.
template <class Action>
void repeat_for(double seconds, size_t most_calls, Action action) {
  const Clock::time_point start = Clock::now();
  do action();
  while (--most_calls > 0 && milliseconds(Clock::now() - start) < seconds * 1000);
}

}  // namespace kiln::tools
