#include "kiln/server/net/listener.h"

#include <boost/asio/ip/tcp.hpp>
#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <utility>

namespace kiln::server {

using boost::asio::ip::tcp;

Listener::Listener(const std::string& host, int port) {
  const std::string name = host.find(':') == std::string::npos ? host : "[" + host + "]";
  try {
    boost::asio::io_context io;
    tcp::acceptor acceptor(
        io,
        tcp::resolver(io).resolve(host, std::to_string(port), tcp::resolver::passive).begin()->endpoint());
    acceptor.set_option(tcp::no_delay(true));  // Its connections inherit this.
    address_ = fmt::format("{}:{}", name, acceptor.local_endpoint().port());
    socket_ = acceptor.release();
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error(fmt::format("cannot listen on {}:{}: {}", name, port, error.code().message()));
  }
}

void Listener::start(std::function<void(int)> take) {
  thread_ = std::jthread([this, take = std::move(take)](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (const int socket = accept4(socket_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC); socket >= 0)
        take(socket);
      else  // Most often there is no descriptor left, until an idle connection has been closed.
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  });
}

void Listener::stop() {
  if (socket_ < 0) return;
  thread_.request_stop();
  shutdown(socket_, SHUT_RDWR);
  thread_ = {};
  close(std::exchange(socket_, -1));
}

int raise_file_limit() {
  constexpr rlim_t enough = 1 << 17;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min(limit.rlim_max, enough);
  setrlimit(RLIMIT_NOFILE, &limit);
  return static_cast<int>(limit.rlim_cur);
}

}  // namespace kiln::server
