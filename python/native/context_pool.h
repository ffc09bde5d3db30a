#pragma once

#include <nanobind/nanobind.h>
#include <sys/types.h>

#include <list>
#include <memory>

#include "kiln/os/forks.h"
#include "kiln/python/native/gil.h"
#include "kiln/runtime.hpp"

namespace kiln::python {

/// Lets any number of threads use an executable. If it has variables or remote buffers, or is a rank of MPI,
/// they share one context and take turns; otherwise each gets a context to itself. The random counter is no
/// reason to take turns.
///
/// The GIL guards it, since that is the one lock which a fork cannot find taken.
class ContextPool {
 public:
  ContextPool(std::shared_ptr<const runtime::Executable> executable, int threads, bool mpi);

  bool is_shared() const { return turn_ != nullptr; }
  /// Whether a run that was cancelled can be made again with nobody noticing.
  bool can_repeat_runs() const { return can_repeat_runs_; }

  const runtime::Executable& executable() const { return *executable_; }

  /// Sole use of a context. It is taken and given back with the GIL, and releases that while it waits.
  class Lease {
   public:
    /// If it `hears_signals`, the wait throws what their handlers raise.
    explicit Lease(ContextPool& pool, bool hears_signals = true);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    runtime::Context& operator*() { return held_.front(); }
    runtime::Context* operator->() { return &held_.front(); }

   private:
    ContextPool& pool_;
    const ProcessId process_;
    std::list<runtime::Context> held_;
  };

  /// Calls `work` with a context, and without the GIL.
  template <class Work>
  auto use(const Work& work) {
    Lease context(*this);
    const GilReleased unlocked;
    return work(*context);
  }

 private:
  void wait_for_turn(bool hears_signals);

  std::shared_ptr<const runtime::Executable> executable_;
  runtime::Options options_;
  bool can_repeat_runs_;
  std::unique_ptr<void, void (*)(void*)> turn_;  // a lock of Python's, which a signal interrupts
  ProcessId last_taker_;                         // the process that took the turn last
  std::list<runtime::Context> idle_;       // the most recently used first, since its arena is in the cache
  std::list<runtime::Context> inherited_;  // in use when this process was forked
  const runtime::Context* first_;
};

}  // namespace kiln::python
