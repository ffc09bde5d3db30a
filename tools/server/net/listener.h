#pragma once

#include <functional>
#include <string>
#include <thread>

namespace kiln::server {

/// A listening socket, and the thread that accepts its connections.
class Listener {
 public:
  /// Port 0 takes a free one. Throws if it cannot listen.
  Listener(const std::string& host, int port);
  ~Listener() { stop(); }

  /// As in a URL, such as 127.0.0.1:8000.
  const std::string& address() const { return address_; }

  int socket() const { return socket_; }

  /// Hands each new socket to `take`, which then owns it. The sockets do not block.
  void start(std::function<void(int)> take);
  void stop();

 private:
  int socket_ = -1;
  std::string address_;
  std::jthread thread_;
};

/// Raises the number of files that the process may have open as far as it can, and gives it.
int raise_file_limit();

}  // namespace kiln::server
