#include "kiln/runtime/threads/worker.h"

#include <chrono>

#include "kiln/os/float_mode.h"
#include "kiln/os/threads.h"
#include "kiln/runtime/threads/spinning.h"

namespace kiln::loader {

bool Worker::start() {
  const std::optional<Thread> thread = start_serving("kiln-worker", *this);
  if (thread) thread_ = *thread;
  return thread.has_value();
}

void Worker::stop() {
  signal(State::stopping);
  join_thread(thread_);
}

void Worker::offer(const ParallelLoop& loop, int position) {
  loop_ = loop;
  position_ = position;
  signal(State::offered);
}

void Worker::finish() {
  State seen = state_.load(std::memory_order_acquire);
  if (seen == State::offered && state_.compare_exchange_strong(seen, State::idle)) return;
  spin_until([&] { return state_.load(std::memory_order_acquire) != State::working; },
             std::chrono::steady_clock::duration::max());
}

void Worker::signal(State state) {
  if (state_.exchange(state) == State::asleep) wake_sleeper(&state_);
}

Worker::State Worker::wait_for_signal() {
  State seen = State::idle;
  const auto is_signalled = [&] {
    seen = state_.load(std::memory_order_acquire);
    return seen != State::idle;
  };
  while (!spin_until(is_signalled, spin_time)) {
    if (!state_.compare_exchange_strong(seen, State::asleep)) continue;
    while (state_.load() == State::asleep) sleep_if_equal(&state_, static_cast<uint32_t>(State::asleep));
  }
  return seen;
}

void Worker::serve() {
  const DefaultFloatMode float_mode;
  for (State seen; (seen = wait_for_signal()) != State::stopping;) {
    if (!state_.compare_exchange_strong(seen, State::working)) continue;  // The offer was withdrawn.
    loop_.work(position_);
    state_.store(State::idle, std::memory_order_release);
  }
}

}  // namespace kiln::loader
