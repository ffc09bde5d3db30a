// An inference server on the loader alone. docs/server.md is the manual.
#include <CLI/CLI.hpp>
#include <httplib.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <thread>

#include "connections.h"
#include "routes.h"

namespace server {
namespace {

struct Settings {
  std::vector<std::string> files;
  std::string host = "127.0.0.1";
  int port = 8000;
  Capacity capacity{.contexts = 2};
  int connections = 256;
  double most_request_bytes = 64 << 20;
  double most_memory_bytes = 0.75 * available_memory();
};

CLI::Validator as_bytes() {
  std::map<std::string, double> units{{"b", 1}};
  double binary = 1, decimal = 1;
  for (const std::string prefix : {"k", "m", "g"}) {
    units[prefix] = units[prefix + "ib"] = binary *= 1024;
    units[prefix + "b"] = decimal *= 1000;
  }
  return CLI::AsNumberWithUnit(units).description("");
}

void define_options(CLI::App& app, Settings& settings) {
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", std::string("kiln-server ") + kiln_version());
  app.add_option("FILE", settings.files, "Each .kiln file is served under its name, less the extension")
      ->required();
  app.add_option("--host", settings.host, "The address to listen on");
  app.add_option("--port", settings.port, "0 takes any that is free")->check(CLI::Range(0, 65535));
  app.add_option("--contexts", settings.capacity.contexts, "Requests that run at once, for each model")
      ->check(CLI::Range(1, 1024));
  app.add_option("--queue", settings.capacity.queue, "Requests that may wait, for each model; more get 429")
      ->check(CLI::Range(0, 4096));
  app.add_option("--threads", settings.capacity.threads, "The most for one request; 0 is one for each CPU")
      ->check(CLI::Range(0, 1024));
  app.add_option("--timeout", settings.capacity.timeout, "Seconds that a request may wait and run; then 504")
      ->check(CLI::Range(1e-3, 1e6));
  app.add_option("--sequences", settings.capacity.sequences,
                 "Sequences that are open at once, for each model with state; a start beyond that gets 429")
      ->check(CLI::Range(1, 1 << 20));
  app.add_option("--sequence-timeout", settings.capacity.sequence_timeout,
                 "Seconds after which a sequence without requests is closed")
      ->check(CLI::Range(1e-2, 1e8));
  app.add_option("--connections", settings.connections, "Connections that are open at once; more wait")
      ->check(CLI::Range(1, 8192));
  app.add_option("--max-request-size", settings.most_request_bytes, "Such as 64MiB; a larger one gets 413")
      ->transform(as_bytes())
      ->check(CLI::Range(1.0, 1e12).description(""))
      ->type_name("SIZE")
      ->default_str("64MiB");
  app.add_option("--max-memory", settings.most_memory_bytes,
                 "For all requests and sequences together; one that needs more gets 503")
      ->transform(as_bytes())
      ->check(CLI::Range(1.0, 1e15).description(""))
      ->type_name("SIZE")
      ->default_str("3/4 of the machine's");
}

/// Gives the port.
int bind(httplib::Server& http, const Settings& settings) {
  // The library's default, SO_REUSEPORT, would let a second server take half of the requests unnoticed.
  const auto listener = std::make_shared<int>(-1);
  http.set_socket_options([listener](int socket) {
    const int yes = 1;
    setsockopt(*listener = socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  errno = 0;
  const int port = settings.port == 0                                ? http.bind_to_any_port(settings.host)
                   : http.bind_to_port(settings.host, settings.port) ? settings.port
                                                                     : -1;
  if (port < 0)
    throw std::system_error(errno != 0 ? errno : EADDRNOTAVAIL, std::generic_category(),
                            "cannot listen on " + settings.host + ":" + std::to_string(settings.port));
  listen(*listener, SOMAXCONN);  // The library's backlog is 5.
  return port;
}

/// Serves until SIGINT or SIGTERM, and then finishes the requests that it has begun, unless another comes.
void serve_until_stopped(httplib::Server& http, const sigset_t& stop_signals) {
  std::atomic<bool> has_ended = false;
  std::jthread waiter([&] {
    int signal = 0;
    sigwait(&stop_signals, &signal);
    while (!http.is_running() && !has_ended) std::this_thread::yield();
    http.stop();
    if (!has_ended) sigwait(&stop_signals, &signal);
    if (!has_ended) std::_Exit(1);
  });
  const bool was_stopped = http.listen_after_bind();
  has_ended = true;
  pthread_kill(waiter.native_handle(), SIGINT);
  if (!was_stopped) throw std::runtime_error("cannot accept connections");
}

void serve(const Settings& settings) {
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&stop_signals, signal);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);  // First, so that every thread inherits it.

  MemoryLimit memory(static_cast<size_t>(settings.most_memory_bytes));
  Models models;
  for (const std::string& file : settings.files)
    if (const std::string name = std::filesystem::path(file).stem();
        !models.try_emplace(name, file, settings.capacity, memory).second)
      throw std::runtime_error("two files would be served as '" + name + "'");

  httplib::Server http;
  Connections::limit(http, settings.connections);
  http.set_keep_alive_max_count(1000).set_keep_alive_timeout(2).set_tcp_nodelay(true);
  add_routes(http, models, static_cast<size_t>(settings.most_request_bytes));
  const int port = bind(http, settings);
  std::printf("listening on http://%s:%d\n", settings.host.c_str(), port);
  std::fflush(stdout);
  serve_until_stopped(http, stop_signals);
}

}  // namespace
}  // namespace server

int main(int argc, char** argv) try {
  server::Settings settings;
  CLI::App app("Serves .kiln files by the Open Inference Protocol.", "kiln-server");
  server::define_options(app, settings);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  server::serve(settings);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "kiln-server: %s\n", error.what());
  return 1;
}
