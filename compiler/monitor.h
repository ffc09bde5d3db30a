#pragma once

#include <chrono>
#include <string_view>

#include "kiln/codegen/backend.h"
#include "kiln/codegen/shader_backend.h"
#include "kiln/ir/module.h"

namespace kiln {

/// Watches a compilation, for progress bars, timings and dumps.
class Monitor {
 public:
  virtual ~Monitor() = default;

  virtual void progress(std::string_view /*activity*/, double /*fraction of the whole*/) {}
  virtual void timed(std::string_view /*phase*/, std::chrono::duration<double> /*time*/) {}
  virtual void after_pass(std::string_view /*pass*/, const Module& /*module*/) {}
  virtual void before_codegen(const Kernels& /*kernels*/, const Cpu& /*cpu*/) {}
  virtual void before_shaders(const Shaders& /*shaders*/, const Gpu& /*gpu*/) {}

  /// One that ignores everything.
  static Monitor& none() {
    static Monitor monitor;
    return monitor;
  }
};

/// Reports the time of its own life.
class TimedPhase {
 public:
  TimedPhase(Monitor& monitor, std::string_view name) : monitor_(monitor), name_(name) {}
  TimedPhase(const TimedPhase&) = delete;
  TimedPhase& operator=(const TimedPhase&) = delete;
  ~TimedPhase() { monitor_.timed(name_, std::chrono::steady_clock::now() - start_); }

 private:
  Monitor& monitor_;
  std::string_view name_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

template <class Work>
auto timed(Monitor& monitor, std::string_view name, const Work& work) {
  const TimedPhase phase(monitor, name);
  return work();
}

}  // namespace kiln
