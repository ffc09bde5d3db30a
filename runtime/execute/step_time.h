#pragma once

#include <chrono>
#include <cstdint>

namespace kiln::loader {

/// When a transfer that was given to the IO workers ran, and on which: they count from 1, and 0 is the
/// caller.
struct IoTime {
  int worker = -1;
  std::chrono::steady_clock::time_point start, end;
};

/// What one step took of a run, without the steps that it governs.
struct StepTime {
  using Clock = std::chrono::steady_clock;

  Clock::duration total{};
  int64_t count = 0;             ///< How often it ran.
  int64_t flops = 0, bytes = 0;  ///< Of all those times, whose sizes may differ.
  IoTime io;
};

/// One element's turn in one stage of a stream.
struct StageTime {
  int replica, stage;
  int64_t element;
  int64_t queued;  ///< The elements that were waiting for the stage then, this one included.
  StepTime::Clock::time_point start, end;
};

}  // namespace kiln::loader
