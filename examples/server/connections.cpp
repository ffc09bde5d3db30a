#include "connections.h"

#include <cstdio>
#include <thread>

namespace server {

void Connections::limit(httplib::Server& http, int most) {
  const auto is_crowded = std::make_shared<std::atomic<bool>>(false);
  http.new_task_queue = [is_crowded, most] { return new Connections(*is_crowded, most); };
  http.set_post_routing_handler([is_crowded](const httplib::Request&, httplib::Response& response) {
    if (*is_crowded && response.headers.erase("Keep-Alive") > 0) response.set_header("Connection", "close");
  });
}

Connections::Accepted Connections::enqueue(std::function<void()> serve) {
  const std::scoped_lock lock(mutex_);
  waiting_.push(std::move(serve));
  if (threads_ == most_ || !start_thread()) is_crowded_ = true;
  return static_cast<Accepted>(true);
}

bool Connections::start_thread() try {
  std::thread(&Connections::serve_waiting, this).detach();
  ++threads_;
  return true;
} catch (const std::system_error& error) {
  std::fprintf(stderr, "kiln-server: a connection waits, since no thread can be started: %s\n", error.what());
  return false;
}

void Connections::serve_waiting() {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    const std::function<void()> serve = std::move(waiting_.front());
    waiting_.pop();
    if (waiting_.empty()) is_crowded_ = false;
    lock.unlock();
    serve();
    lock.lock();
  }
  --threads_;
  has_ended_.notify_all();
}

void Connections::shutdown() {
  std::unique_lock lock(mutex_);
  has_ended_.wait(lock, [&] { return threads_ == 0; });
}

}  // namespace server
