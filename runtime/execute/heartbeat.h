#pragma once

#include <utility>

namespace kiln::loader {

/// While one lives, the runs that its thread makes call it between their steps, at most a few times in a
/// millisecond. That lets a caller with no thread to spare decide to cancel.
class Heartbeat {
 public:
  Heartbeat(const Heartbeat&) = delete;
  Heartbeat& operator=(const Heartbeat&) = delete;

  static void beat_on_this_thread() {
    if (current) current->beat();
  }

 protected:
  Heartbeat() : outer_(std::exchange(current, this)) {}
  ~Heartbeat() { current = outer_; }

 private:
  virtual void beat() noexcept = 0;

  static inline thread_local Heartbeat* current = nullptr;
  Heartbeat* outer_;
};

}  // namespace kiln::loader
