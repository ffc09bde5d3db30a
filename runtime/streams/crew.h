#pragma once

#include <functional>
#include <span>
#include <vector>

#include "kiln/runtime/streams/monitor.h"
#include "kiln/runtime/threads/team.h"

namespace kiln::loader {

/// The threads that lead a context's devices. They sleep between jobs, and end with it.
class Crew {
 public:
  struct Job {
    std::function<void(Team&)> work;  ///< It throws nothing.
    std::span<const int> cpus;
    int threads = 1;
  };

  Crew() = default;
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew();

  /// Gives each job a thread, or throws and starts none. They must last until `join`.
  void start(std::span<const Job> jobs);
  /// False if the deadline came first.
  bool join(Monitor::Deadline deadline = {});

 private:
  struct Member;
  struct Shared;

  /// Null before the first job, and in a forked child, which has none of the threads.
  Shared* own() const;

  Shared* shared_ = nullptr;
};

}  // namespace kiln::loader
