#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kiln/runtime/threads/parallel_loop.h"

namespace kiln::loader {

class Worker;

/// A caller, which is worker 0, and the threads that it borrows from the process's one pool. The pool starts
/// threads as they are needed and ends them with the last team. When others have borrowed them all, the
/// caller works alone.
class Team {
 public:
  /// Threads of its `own` keep to the cores that its caller does.
  enum class Threads : uint8_t { shared, own };

  /// At most this many threads, the caller's included. 0: as many as this process may use. A `limit`
  /// other than 0 caps either.
  explicit Team(int threads, int limit = 0, Threads source = Threads::shared);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  int size() const { return static_cast<int>(shares_.size()); }

  /// Keeps the pool's threads for a series of loops, from the first loop that wants them.
  class Lease {
   public:
    explicit Lease(Team& team) : team_(team) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    /// Calls `body` on ranges that together cover [0, items), on up to `workers` threads, and waits.
    void parallel_for(int64_t items, int64_t grain, int workers, LoopBody body);

   private:
    Team& team_;
    bool has_borrowed_ = false;
  };

 private:
  class Pool;

  std::unique_ptr<Pool> own_pool_;
  Pool& pool_;
  int pool_limit_;
  std::vector<Share> shares_;
  std::vector<Worker*> helpers_;
};

}  // namespace kiln::loader
