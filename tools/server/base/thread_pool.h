#pragma once

#include <functional>
#include <memory>

namespace kiln::server {

/// Starts tasks in the order in which they were posted. It keeps Asio's headers out of its users' sources.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  void post(std::function<void()> task);

 private:
  struct Threads;

  const std::unique_ptr<Threads> threads_;
};

}  // namespace kiln::server
