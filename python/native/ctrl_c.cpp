#include "kiln/python/native/ctrl_c.h"

#include <nanobind/nanobind.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "kiln/os/forks.h"
#include "kiln/python/native/gil.h"

namespace kiln::python {
namespace {

namespace nb = nanobind;

/// Each look takes the GIL, which another thread may keep for 5 ms.
constexpr std::chrono::milliseconds time_between_looks(200);

/// The functions of `signal` itself are Python code, which would run the handlers that are due.
nb::module_ signals() { return nb::module_::import_("_signal"); }

nb::object handler() { return signals().attr("getsignal")(SIGINT); }

}  // namespace

void CtrlCWatch::heed_flag() {
  if (stop_ == nullptr || !stop_->is_set) return;
  was_stopped_ = true;
  context_.cancel();
}

void CtrlCWatch::beat() noexcept try {
  heed_flag();
  const auto now = std::chrono::steady_clock::now();
  if (!next_look_) next_look_ = now + time_between_looks;
  if (now < *next_look_) return;
  // Python handles signals on its main thread alone.
  const bool is_main_thread = syscall(SYS_gettid) == this_process();
  next_look_ = is_main_thread ? now + time_between_looks : std::chrono::steady_clock::time_point::max();
  if (!is_main_thread) return;
  const GilHeld locked;
  if (!(can_repeat_ || handler().is(signals().attr("default_int_handler"))) || PyOS_InterruptOccurred() == 0)
    return;
  was_pressed_ = true;
  context_.cancel();
} catch (const std::exception&) {
  return;  // The signal stays due, and is handled after the run.
}

void handle_ctrl_c() {
  const nb::object function = handler();
  auto* frame = reinterpret_cast<PyObject*>(PyEval_GetFrame());
  if (PyCallable_Check(function.ptr()) != 0) function(SIGINT, nb::handle(frame ? frame : Py_None));
}

}  // namespace kiln::python
