#pragma once

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "kiln/server/scheduling/generation.h"

namespace kiln::server {

/// Continuous batching for one model. Its thread repeats a step:
///
///     drop the generations that have ended, timed out or lost their clients
///     give the free slots to those that wait
///     read about one piece of the prompts
///     decode a token for all that have read theirs, in one pass over the weights
class Generator {
 public:
  struct Load {
    size_t waiting, running;
  };

  explicit Generator(Environment& environment) : environment_(environment) {}
  /// Nothing may be waiting or running.
  ~Generator();

  /// Throws a Refusal, or else ends the job's call in time.
  void submit(Job job);
  Load load() const;

 private:
  void serve();
  /// Gives those that have left.
  std::list<Generation> update_slots();
  void read_prompts();
  void decode();
  void decode_together(const std::vector<Generation*>& batch);

  Environment& environment_;
  mutable std::mutex mutex_;
  std::condition_variable has_work_;
  std::list<Generation> waiting_;
  std::list<Generation> running_;  // Only the thread changes it, and so reads it without the lock.
  bool is_closing_ = false;
  std::jthread thread_;
};

}  // namespace kiln::server
