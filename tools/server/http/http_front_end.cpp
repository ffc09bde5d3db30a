#include "kiln/server/http/http_front_end.h"

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include <algorithm>
#include <thread>
#include <vector>

#include "kiln/server/http/connection.h"

namespace kiln::server {
namespace {

namespace asio = boost::asio;

class HttpFrontEnd final : public FrontEnd {
 public:
  // Some connections must be without a place, or none could be closed to make room for a health check.
  HttpFrontEnd(Environment& environment, Service& service, int most_connections)
      : most_connections_(most_connections),
        connections_{environment, service,
                     Places(std::min(environment.settings.connections, most_connections * 3 / 4))} {
    check_deadlines();
    std::thread([this] { serve(); }).detach();
  }

  void adopt(int socket) override {
    asio::post(io_, [this, socket] {
      if (std::ssize(connections_.all) >= most_connections_)
        (*std::ranges::find_if(connections_.all, [](const auto& each) {
          return !each->has_place();
        }))->close();
      sockaddr_storage address{};
      socklen_t size = sizeof address;
      getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
      const auto protocol = address.ss_family == AF_INET6 ? asio::ip::tcp::v6() : asio::ip::tcp::v4();
      std::make_shared<Connection>(connections_, Connection::Socket(io_, protocol, socket))->start();
    });
  }

  bool is_busy() const override { return connections_.busy > 0; }

 private:
  /// A connection that has run out of memory is left to its deadline, and the others go on.
  [[noreturn]] void serve() {
    while (true) try {
        io_.run();
      } catch (const std::exception& error) {
        connections_.environment.log.write(Level::error, "connection_failed", {{"error", error.what()}});
      }
  }

  void check_deadlines() {
    timer_.expires_after(deadline_interval);
    timer_.async_wait([this](const boost::system::error_code&) { check_deadlines(); });
    const Clock::time_point now = Clock::now();
    for (const auto& connection : std::vector(connections_.all.begin(), connections_.all.end()))
      connection->check(now);
  }

  const int most_connections_;
  asio::io_context io_{1};
  asio::steady_timer timer_{io_};
  Connections connections_;
};

}  // namespace

std::unique_ptr<FrontEnd> start_http(Environment& environment, Service& service, int most_connections) {
  return std::make_unique<HttpFrontEnd>(environment, service, most_connections);
}

}  // namespace kiln::server
