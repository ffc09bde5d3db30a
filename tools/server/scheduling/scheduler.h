#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "kiln/server/scheduling/inference.h"
#include "kiln/server/scheduling/sequences.h"

namespace kiln::server {

/// One model's queue of inferences, and the threads that run them. A free thread takes the oldest request
/// that may run, along with every waiting one that can join it. An idle model never waits for more to come.
class Scheduler {
 public:
  struct Load {
    size_t waiting, running, sequences;
  };

  explicit Scheduler(Environment& environment);
  /// Nothing may be waiting or running.
  ~Scheduler();

  /// Throws a Refusal, or else ends the job's call in time.
  void submit(Job job);
  Load load() const;

 private:
  using Inferences = std::vector<std::shared_ptr<Inference>>;

  struct Run {
    Inferences members;
    Clock::time_point start = Clock::now();
    MeteredContext* context = nullptr;  // while it may be cancelled
  };

  void start_threads();

  void serve();
  Inferences take_next();
  bool may_start(const Inference& inference) const;
  bool gains_by_waiting(const Inference& inference) const;
  void run_without_state(Run& run);
  void run_in_sequence(Run& run, std::unique_ptr<SequenceState>& state);
  void run_on(MeteredContext& context, Run& run);

  void watch();
  void interrupt(std::unique_lock<std::mutex>& lock);

  Environment& environment_;
  const Settings& settings_;
  mutable std::mutex mutex_;
  std::condition_variable has_work_, needs_watching_;
  std::list<std::shared_ptr<Inference>> waiting_;
  std::list<Run> runs_;
  Sequences sequences_;
  Clock::time_point last_arrival_;
  bool is_closing_ = false;
  std::vector<std::jthread> runners_;
  std::jthread watchdog_;
};

}  // namespace kiln::server
