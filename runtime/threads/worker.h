#pragma once

#include <atomic>
#include <cstdint>

#include "kiln/os/threads.h"
#include "kiln/runtime/threads/parallel_loop.h"

namespace kiln::loader {

/// A thread that helps with one loop at a time. Everything that it needs to start lies in the cache line
/// that it spins on. An offer that it has not taken yet can be withdrawn, so a loop never waits for a
/// thread that is asleep or has lost its core.
class alignas(sharing_distance) Worker {
 public:
  /// False if the system has no thread to give.
  bool start();
  void stop();

  void offer(const ParallelLoop& loop, int position);

  /// Withdraws the offer, or waits until the worker is done with it.
  void finish();

  /// What its thread does.
  void serve();

 private:
  enum class State : uint32_t { idle, asleep, offered, working, stopping };

  void signal(State state);
  State wait_for_signal();

  std::atomic<State> state_ = State::idle;
  int position_ = 0;
  ParallelLoop loop_;
  Thread thread_{};
};

}  // namespace kiln::loader
