#pragma once

#include <chrono>

#include "kiln/os/threads.h"

namespace kiln::loader {

/// Covers the usual wait between two launches. After it, a waiter lets other threads have its core.
inline constexpr std::chrono::microseconds yield_after{30};

/// Covers the serial parts of a run and the gap between back-to-back runs. Waking takes tens of microseconds.
inline constexpr std::chrono::microseconds spin_time{500};

inline void pause_core() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

/// Whether the condition came true within the limit.
template <class Condition>
bool spin_until(Condition condition, std::chrono::steady_clock::duration limit) {
  const auto spin_briefly = [&] {
    for (int i = 0; i < 64; ++i) {
      if (condition()) return true;
      pause_core();
    }
    return false;
  };
  if (spin_briefly()) return true;
  for (const auto start = std::chrono::steady_clock::now(); !spin_briefly();) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > limit) return false;
    if (waited > yield_after) yield_core();
  }
  return true;
}

}  // namespace kiln::loader
