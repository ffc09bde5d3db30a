#include "kiln/server/base/thread_pool.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include <utility>

namespace kiln::server {

struct ThreadPool::Threads : boost::asio::thread_pool {
  using thread_pool::thread_pool;
};

ThreadPool::ThreadPool(int threads) : threads_(std::make_unique<Threads>(threads)) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::post(std::function<void()> task) {
  boost::asio::post(threads_->get_executor(), std::move(task));
}

}  // namespace kiln::server
