#pragma once

#include <exception>

#include "kiln/runtime/execute/step_time.h"

namespace kiln::loader {

/// Something for an IO worker to do. It stays where it is from `submit` until `wait` or `abandon`.
class IoJob {
 public:
  virtual void run() const = 0;

  /// Of its latest run.
  IoTime time;

 protected:
  ~IoJob() = default;

 private:
  friend class IoWorkers;
  enum class State : uint8_t { idle, queued, running };

  State state_ = State::idle;
  IoJob* next_ = nullptr;
  std::exception_ptr failure_;
};

/// A context's IO tiles: threads that take jobs in order, and sleep when there are none. Whoever waits for a
/// job that no worker has begun runs it, so nothing depends on a thread having started or having a core.
class IoWorkers {
 public:
  explicit IoWorkers(int count) : count_(count) {}
  IoWorkers(const IoWorkers&) = delete;
  IoWorkers& operator=(const IoWorkers&) = delete;
  ~IoWorkers();

  void submit(IoJob& job);
  /// Throws what the job threw.
  void wait(IoJob& job);
  /// Drops the jobs that have not begun, and waits for the others.
  void abandon();

 private:
  struct Crew;

  /// Null before the first job, and in a forked child, which has none of the threads.
  Crew* own_crew() const;

  const int count_;
  Crew* crew_ = nullptr;
};

}  // namespace kiln::loader
