#include "kiln/server/grpc/event_loop.h"

#include <utility>

namespace kiln::server {

using Completion = std::function<void(bool)>;

void* EventLoop::then(Completion function) { return new Completion(std::move(function)); }

void EventLoop::post(std::function<void()> task) {
  const std::scoped_lock lock(mutex_);
  posted_.push_back(std::move(task));
  if (posted_.size() == 1) alarm_.Set(queue(), gpr_inf_past(GPR_CLOCK_MONOTONIC), this);
}

void EventLoop::run(Clock::duration interval, const std::function<void()>& at_each_interval) {
  for (Clock::time_point due = Clock::now();;) {
    void* tag = nullptr;
    bool has_succeeded = false;
    const gpr_timespec wait =
        gpr_time_from_nanos(std::chrono::nanoseconds(due - Clock::now()).count(), GPR_TIMESPAN);
    if (queue_->AsyncNext(&tag, &has_succeeded, wait) == grpc::CompletionQueue::GOT_EVENT)
      tag == this ? run_posted()
                  : (*std::unique_ptr<Completion>(static_cast<Completion*>(tag)))(has_succeeded);
    if (Clock::now() < due) continue;
    at_each_interval();
    due = Clock::now() + interval;
  }
}

void EventLoop::run_posted() {
  std::unique_lock lock(mutex_);
  const std::vector<std::function<void()>> tasks = std::exchange(posted_, {});
  lock.unlock();
  for (const auto& task : tasks) task();
}

}  // namespace kiln::server
