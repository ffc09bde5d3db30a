// An inference server on the loader alone. docs/server.md is the manual, and docs/architecture.md maps the
// folders.
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <list>
#include <thread>

#include "kiln/server/command_line.h"
#include "kiln/server/grpc/grpc_front_end.h"
#include "kiln/server/http/http_front_end.h"
#include "kiln/server/net/listener.h"

namespace kiln::server {
namespace {

using namespace std::chrono_literals;

/// SIGINT and SIGTERM. It must be made before any thread, so that they all inherit its mask.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals_, signal);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    std::signal(SIGPIPE, SIG_IGN);
  }

  bool come_within(Clock::duration time) const {
    const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
    const timespec limit{seconds.count(), std::chrono::nanoseconds(time - seconds).count()};
    return sigtimedwait(&signals_, nullptr, &limit) > 0;
  }

 private:
  sigset_t signals_;
};

struct Port {
  Port(const char* scheme, const std::string& host, int number) : scheme(scheme), listener(host, number) {}

  const char* scheme;
  Listener listener;
  std::unique_ptr<FrontEnd> front_end;
};

/// Threads may be in runs that cannot be cancelled, or in a full pipe. So nothing is torn down.
[[noreturn]] void exit_now(Environment& environment, int status) {
  environment.log.flush();
  std::_Exit(status);
}

/// Serves the connections that it has until they fall quiet. If that takes too long, it cancels their
/// requests, and gives them a moment to say so.
[[noreturn]] void stop(Environment& environment, std::list<Port>& ports, const StopSignals& signals) {
  constexpr auto quiet_time = 100ms, time_to_cancel = 1000ms;
  environment.log.write(Level::info, "stopping");
  for (Port& port : ports) port.listener.stop();
  environment.phase = Phase::finishing;
  const Clock::time_point deadline = Clock::now() + from_seconds(environment.settings.stop_timeout);
  for (Clock::time_point now = Clock::now(), last_busy = now;
       now < last_busy + quiet_time && now < deadline + time_to_cancel; now = Clock::now()) {
    if (now >= deadline) environment.phase = Phase::cancelling;
    if (signals.come_within(5ms)) exit_now(environment, 1);
    if (std::ranges::any_of(ports, [](const Port& port) { return port.front_end->is_busy(); }))
      last_busy = Clock::now();
  }
  exit_now(environment, 0);
}

[[noreturn]] void serve(Settings given) {
  const StopSignals signals;
  const int files = raise_file_limit();
  Environment environment(std::move(given));
  const Settings& settings = environment.settings;
  Service service(environment);

  std::list<Port> ports;
  ports.emplace_back("http", settings.host, settings.port);
  if (settings.grpc_port) ports.emplace_back("grpc", settings.host, *settings.grpc_port);
  // Neither protocol can take all of the descriptors, and a twentieth are left for the models' files.
  if (settings.grpc_port)
    ports.back().front_end =
        start_grpc(environment, service, ports.back().listener.socket(), files * 11 / 20);
  ports.front().front_end = start_http(environment, service, files * 8 / 20);
  for (Port& port : ports) {
    port.listener.start([&port](int socket) { port.front_end->adopt(socket); });
    std::printf("listening on %s://%s\n", port.scheme, port.listener.address().c_str());
  }
  std::fflush(stdout);
  environment.log.start();

  const bool polls = !settings.repository.empty() && settings.poll > 0;
  while (!signals.come_within(polls ? from_seconds(settings.poll) : 24h))
    if (polls) service.poll();
  stop(environment, ports, signals);
}

}  // namespace
}  // namespace kiln::server

int main(int argc, char** argv) try {
  kiln::server::serve(kiln::server::read_command_line(argc, argv));
} catch (const std::exception& error) {
  std::fprintf(stderr, "kiln-server: %s\n", error.what());
  return 1;
}
