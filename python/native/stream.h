#pragma once

#include <mutex>
#include <shared_mutex>

#include "kiln/os/forks.h"
#include "kiln/python/native/caller.h"

namespace kiln::python {

/// A stream on one of a pool's contexts. Its calls release the GIL.
class Stream {
 public:
  Stream(const Caller& caller, int depth, bool keep_last, bool low_latency);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { destroy(); }  // NOLINT(bugprone-exception-escape): only a broken mutex throws

  void push(double timeout, const nb::args& by_position, const nb::kwargs& by_name);
  void push_to(double timeout, const std::string& feed, nb::handle value);
  nb::object pop(double timeout, const std::optional<std::string>& feed);
  void close();
  /// Cancels it, waits for its threads, and frees the context.
  void destroy();

 private:
  /// Whether this process is a fork of the one that has the stream's threads.
  bool is_inherited() const;
  void cancel();
  /// Calls `action` with the stream and without the GIL, and keeps `destroy` waiting meanwhile.
  template <class Action>
  void use(const Action& action);

  const Caller caller_;
  const ProcessId process_;
  bool is_destroyed_ = false;
  std::optional<ContextPool::Lease> context_;
  std::shared_mutex users_;
  std::optional<runtime::Stream> stream_;
  // Pops from one queue take turns, since each frees the tensors of the one before.
  std::map<std::optional<std::string>, std::timed_mutex> pops_;
};

}  // namespace kiln::python
