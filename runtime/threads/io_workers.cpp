#include "kiln/runtime/threads/io_workers.h"

#include <condition_variable>
#include <mutex>
#include <utility>
#include <vector>

#include "kiln/os/forks.h"
#include "kiln/os/threads.h"

namespace kiln::loader {

struct IoWorkers::Crew {
  using Lock = std::unique_lock<std::mutex>;

  void serve() {
    Lock lock(mutex);
    const int worker = ++serving;
    while (true) {
      has_work.wait(lock, [&] { return first || is_stopping; });
      if (is_stopping) return;
      run(*first, worker, lock);
      has_ended.notify_all();
    }
  }

  void run(IoJob& job, int worker, Lock& lock) {
    IoJob** link = &first;
    while (*link != &job) link = &(*link)->next_;
    *link = job.next_;
    job.state_ = IoJob::State::running;
    ++running;
    lock.unlock();
    job.time = {worker, StepTime::Clock::now()};
    try {
      job.run();
    } catch (...) {
      job.failure_ = std::current_exception();
    }
    job.time.end = StepTime::Clock::now();
    lock.lock();
    job.state_ = IoJob::State::idle;
    --running;
  }

  const ProcessId process = this_process();
  std::mutex mutex;
  std::condition_variable has_work, has_ended;
  std::vector<Thread> threads;
  IoJob* first = nullptr;
  int serving = 0, running = 0, callers_core = -1;
  bool is_stopping = false;
};

IoWorkers::Crew* IoWorkers::own_crew() const {
  return crew_ && crew_->process == this_process() ? crew_ : nullptr;
}

IoWorkers::~IoWorkers() {
  if (!own_crew()) return;
  {
    const Crew::Lock lock(crew_->mutex);
    crew_->is_stopping = true;
  }
  crew_->has_work.notify_all();
  for (const Thread thread : crew_->threads) join_thread(thread);
  delete crew_;
}

void IoWorkers::submit(IoJob& job) {
  if (!own_crew()) {
    crew_ = new Crew;
    crew_->threads.reserve(count_);
    for (int i = 0; i < count_; ++i)
      if (const auto thread = start_serving("kiln-io", *crew_)) crew_->threads.push_back(*thread);
  }
  // Linux tends to wake a thread on its waker's core, where it would take turns with the kernels.
  if (const int core = this_core(); std::exchange(crew_->callers_core, core) != core)
    for (const Thread thread : crew_->threads) keep_off_this_core(thread, /*is_lasting=*/true);
  {
    const Crew::Lock lock(crew_->mutex);
    IoJob** link = &crew_->first;
    while (*link) link = &(*link)->next_;
    *link = &job;
    job.next_ = nullptr;
    job.failure_ = nullptr;
    job.state_ = IoJob::State::queued;
  }
  crew_->has_work.notify_one();
}

void IoWorkers::wait(IoJob& job) {
  if (!own_crew()) return;
  Crew::Lock lock(crew_->mutex);
  if (job.state_ == IoJob::State::queued) crew_->run(job, 0, lock);
  // The workers are behind, so the next job would hold the kernels up as well.
  while (job.state_ != IoJob::State::idle)
    crew_->first ? crew_->run(*crew_->first, 0, lock) : crew_->has_ended.wait(lock);
  if (job.failure_) std::rethrow_exception(std::exchange(job.failure_, nullptr));
}

void IoWorkers::abandon() {
  if (!own_crew()) return;
  Crew::Lock lock(crew_->mutex);
  for (; crew_->first; crew_->first = crew_->first->next_) crew_->first->state_ = IoJob::State::idle;
  crew_->has_ended.wait(lock, [&] { return crew_->running == 0; });
}

}  // namespace kiln::loader
