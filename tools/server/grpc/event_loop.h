#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/completion_queue.h>

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "kiln/server/base/clock.h"

namespace kiln::server {

/// gRPC's completion queue, with functions for its tags.
class EventLoop {
 public:
  explicit EventLoop(std::unique_ptr<grpc::ServerCompletionQueue> queue) : queue_(std::move(queue)) {}

  grpc::ServerCompletionQueue* queue() const { return queue_.get(); }
  /// A tag for one operation. Its function is told whether that has succeeded.
  static void* then(std::function<void(bool)> function);
  /// Has the loop's thread run the task. Any thread may call this.
  void post(std::function<void()> task);

  [[noreturn]] void run(Clock::duration interval, const std::function<void()>& at_each_interval);

 private:
  void run_posted();

  const std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::mutex mutex_;
  std::vector<std::function<void()>> posted_;
  grpc::Alarm alarm_;
};

}  // namespace kiln::server
