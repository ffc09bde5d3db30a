// The library gives each connection a thread for as long as it stays open. Clients that keep theirs busy
// would shut out all others, health checks too, so while any wait, each answer asks its client to reconnect.
#pragma once

#include <httplib.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <queue>

namespace server {

/// A thread ends when no connection waits for it. In the library's pool, every thread would in time hold a
/// used stack and a cache of the allocator's, however few connections are open at once.
class Connections final : public httplib::TaskQueue {
 public:
  /// `bool` or `void`, by the library's version.
  using Accepted = decltype(std::declval<TaskQueue>().enqueue({}));

  static void limit(httplib::Server& http, int most);

  Accepted enqueue(std::function<void()> serve) override;
  void shutdown() override;

 private:
  Connections(std::atomic<bool>& is_crowded, int most) : is_crowded_(is_crowded), most_(most) {}

  bool start_thread();
  void serve_waiting();

  std::atomic<bool>& is_crowded_;
  const int most_;
  std::mutex mutex_;
  std::condition_variable has_ended_;
  std::queue<std::function<void()>> waiting_;
  int threads_ = 0;
};

}  // namespace server
