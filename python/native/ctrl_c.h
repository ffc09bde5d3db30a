#pragma once

#include <atomic>
#include <chrono>
#include <optional>

#include "kiln/runtime.hpp"
#include "kiln/runtime/execute/heartbeat.h"

namespace kiln::python {

/// Any thread may set it, to cancel the runs that were given it.
struct StopFlag {
  std::atomic<bool> is_set = false;
};

/// While it lives, SIGINT or the flag cancels the context's run on this thread. Python's handler is not
/// called from within the run, since it may use the model itself.
class CtrlCWatch final : private loader::Heartbeat {
 public:
  /// A handler of the application's may let the call go on, so it interrupts only a run that can be repeated.
  /// `was_pressed` says afterwards whether `handle_ctrl_c` is owed.
  CtrlCWatch(runtime::Context& context, bool can_repeat, bool& was_pressed, const StopFlag* stop = nullptr)
      : context_(context), can_repeat_(can_repeat), was_pressed_(was_pressed), stop_(stop) {
    heed_flag();
  }
  ~CtrlCWatch() {
    if (was_pressed_ || was_stopped_) context_.resume();
  }

 private:
  void beat() noexcept override;
  void heed_flag();

  runtime::Context& context_;
  const bool can_repeat_;
  bool& was_pressed_;
  const StopFlag* stop_;
  bool was_stopped_ = false;
  std::optional<std::chrono::steady_clock::time_point> next_look_;
};

/// With the GIL. It throws what the handler raises.
void handle_ctrl_c();

}  // namespace kiln::python
