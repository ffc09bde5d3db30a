// Guards for Python's lock. Once the interpreter is exiting, it ends a daemon thread that asks for the lock,
// by unwinding its stack. That aborts the process in a destructor, so these let such a thread sleep instead.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace kiln::python {

template <class Take>
auto take_gil_or_sleep(Take take) noexcept {
  try {
    return take();
  } catch (...) {
    while (true) pause();
  }
}

class GilReleased {
 public:
  GilReleased() = default;
  GilReleased(const GilReleased&) = delete;
  GilReleased& operator=(const GilReleased&) = delete;
  ~GilReleased() {
    take_gil_or_sleep([this] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

class GilHeld {
 public:
  GilHeld() = default;
  GilHeld(const GilHeld&) = delete;
  GilHeld& operator=(const GilHeld&) = delete;
  ~GilHeld() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_ = take_gil_or_sleep(PyGILState_Ensure);
};

using WithoutGil = nanobind::call_guard<GilReleased>;

}  // namespace kiln::python
