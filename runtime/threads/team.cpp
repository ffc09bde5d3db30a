#include "kiln/runtime/threads/team.h"

#include <algorithm>
#include <array>
#include <climits>
#include <memory>
#include <mutex>
#include <utility>

#include "kiln/os/cpu_count.h"
#include "kiln/os/forks.h"
#include "kiln/runtime/threads/worker.h"

namespace kiln::loader {

class Team::Pool {
 public:
  /// Never destroyed, because the application's own static objects may hold contexts.
  static Pool& instance() {
    alignas(Pool) static std::array<std::byte, sizeof(Pool)> storage;
    static Pool* const pool = (new (storage.data()) Pool)->surviving_forks();
    return *pool;
  }

  void add_team() {
    const std::scoped_lock lock(mutex_);
    ++teams_;
  }

  void remove_team() {
    const std::scoped_lock lock(mutex_);
    if (--teams_ > 0) return;
    for (const auto& worker : workers_) worker->stop();
    forget_workers();
  }

  /// Fills `helpers` with up to `wanted` workers, and starts new ones while there are fewer than `limit`.
  void borrow(std::vector<Worker*>& helpers, size_t wanted, size_t limit) {
    const std::scoped_lock lock(mutex_);
    while (helpers.size() < wanted) {
      if (idle_.empty() && (workers_.size() >= limit || !start_worker())) return;
      helpers.push_back(idle_.back());
      idle_.pop_back();
    }
  }

  /// In reverse, so that the next borrower gets each worker in the same position.
  void give_back(std::vector<Worker*>& helpers) {
    const std::scoped_lock lock(mutex_);
    for (; !helpers.empty(); helpers.pop_back()) idle_.push_back(helpers.back());
  }

 private:
  Pool* surviving_forks() {
    // A forked child has none of the threads, and starts its own.
    const auto start_afresh = [] {
      instance().forget_workers();
      instance().mutex_.unlock();
    };
    on_each_fork({.before = [] { instance().mutex_.lock(); },
                  .in_parent = [] { instance().mutex_.unlock(); },
                  .in_child = start_afresh});
    return this;
  }

  bool start_worker() {
    // Reserved first: nothing may throw once the thread runs, or while workers are given back.
    workers_.reserve(workers_.size() + 1);
    idle_.reserve(workers_.size() + 1);
    auto worker = std::make_unique<Worker>();
    if (!worker->start()) return false;
    idle_.push_back(worker.get());
    workers_.push_back(std::move(worker));
    return true;
  }

  void forget_workers() {
    idle_ = decltype(idle_)();
    workers_ = decltype(workers_)();
  }

  std::mutex mutex_;
  int teams_ = 0;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<Worker*> idle_;
};

Team::Team(int threads, int limit, Threads source)
    : own_pool_(source == Threads::own ? std::make_unique<Pool>() : nullptr),
      pool_(own_pool_ ? *own_pool_ : Pool::instance()) {
  const int cpus = threads == 1 ? 1 : available_cpus();
  shares_ = std::vector<Share>(std::min(threads > 0 ? threads : cpus, limit > 0 ? limit : INT_MAX));
  pool_limit_ = std::max(cpus, size()) - 1;
  helpers_.reserve(size() - 1);
  pool_.add_team();
}

Team::~Team() { pool_.remove_team(); }

Team::Lease::~Lease() {
  if (!team_.helpers_.empty()) team_.pool_.give_back(team_.helpers_);
}

void Team::Lease::parallel_for(int64_t items, int64_t grain, int workers, LoopBody body) {
  if (workers > 1 && !std::exchange(has_borrowed_, true))
    team_.pool_.borrow(team_.helpers_, team_.size() - 1, team_.pool_limit_);
  const auto helpers = std::span(team_.helpers_).first(std::min<size_t>(workers - 1, team_.helpers_.size()));
  if (helpers.empty()) return body(0, items, 0);

  const ParallelLoop loop(body, items, grain, std::span(team_.shares_).first(helpers.size() + 1));
  int position = 0;
  for (Worker* helper : helpers) helper->offer(loop, ++position);
  loop.work(0);
  for (Worker* helper : helpers) helper->finish();
}

}  // namespace kiln::loader
