#include "kiln/python/native/interruptible.h"

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <future>
#include <thread>
#include <utility>

#include "kiln/compiler/progress_bar.h"
#include "kiln/os/forks.h"
#include "kiln/python/native/gil.h"

namespace kiln::python {
namespace {

namespace nb = nanobind;

constexpr std::chrono::milliseconds time_between_looks(20);

/// The threads that are in the compiler, and the process that has them.
std::atomic<int> working = 0;
ProcessId working_in = 0;

class Stopper final : public Monitor {
 public:
  explicit Stopper(bool shows_progress) : shows_progress_(shows_progress) {}

  void stop() { is_stopped_ = true; }
  void finish() { bar_.clear(); }

 private:
  void progress(std::string_view activity, double fraction) override {
    look();
    if (shows_progress_) bar_.show(activity, fraction);
  }
  void after_pass(std::string_view /*pass*/, const Module& /*module*/) override { look(); }
  void before_codegen(const Kernels& /*kernels*/, const Cpu& /*cpu*/) override { look(); }
  void look() const {
    if (is_stopped_) fail("the compile has been interrupted");
  }

  bool shows_progress_;
  ProgressBar bar_;
  std::atomic<bool> is_stopped_ = false;
};

/// LLVM's static objects must outlive work that was left behind.
void wait_at_exit() {
  while (working_in == this_process() && working > 0) std::this_thread::sleep_for(time_between_looks);
}

}  // namespace

void run_interruptibly(std::function<void(Monitor&)> work, bool shows_progress) {
  if (working > 0 && working_in != this_process())
    fail("another thread was compiling when this process was forked, and may have left a lock taken");
  working_in = this_process();
  const auto stopper = std::make_shared<Stopper>(shows_progress);
  const auto end = std::make_shared<std::promise<void>>();
  std::future<void> done = end->get_future();
  std::shared_ptr<void> counted((++working, nullptr), [](void* /*none*/) { --working; });
  std::thread([stopper, end, work = std::move(work), counted = std::move(counted)]() mutable {
    std::exception_ptr failure;
    try {
      std::exchange(work, nullptr)(*stopper);
    } catch (...) {
      failure = std::current_exception();
    }
    stopper->finish();
    counted.reset();
    failure ? end->set_exception(failure) : end->set_value();
  }).detach();

  const auto has_ended = [&] {
    const GilReleased unlocked;
    return done.wait_for(time_between_looks) == std::future_status::ready;
  };
  while (!has_ended()) {
    if (PyErr_CheckSignals() == 0) continue;
    stopper->stop();
    std::atexit(wait_at_exit);
    throw nb::python_error();
  }
  done.get();
}

}  // namespace kiln::python
