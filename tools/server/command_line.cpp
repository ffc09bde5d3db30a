#include "kiln/server/command_line.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <cmath>

#include "kiln/runtime.h"
#include "kiln/server/base/memory_limit.h"
#include "kiln/support/byte_sizes.h"
#include "kiln/support/error.h"

namespace kiln::server {
namespace {

size_t bytes_in(const std::string& text, const char* option) try {
  constexpr int64_t largest = 1'000'000'000'000'000;
  // Kubernetes writes 4Gi for 4GiB.
  const int64_t bytes = parse_byte_size(text.ends_with('i') || text.ends_with('I') ? text + "B" : text);
  if (bytes < 1 || bytes > largest)
    throw CLI::ValidationError(option, "expected from 1 byte to 1000 TB, got " + text);
  return bytes;
} catch (const Error& error) {
  throw CLI::ValidationError(option, error.what());
}

void add_size(CLI::App& app, const char* name, size_t& bytes, const char* help, const char* by_default) {
  app.add_option_function<std::string>(
         name, [name, &bytes](const std::string& text) { bytes = bytes_in(text, name); }, help)
      ->type_name("SIZE")
      ->default_str(by_default);
}

CLI::Option* add_seconds(CLI::App& app, const char* name, double& seconds, double least, const char* help,
                         double most = 1e6) {
  // A range lets NaN through.
  const auto is_number = [](const std::string& text) {
    return std::isnan(std::strtod(text.c_str(), nullptr)) ? "expected a number" : "";
  };
  return app.add_option(name, seconds, help)
      ->check(CLI::Range(least, most).description(""))
      ->check(is_number)
      ->type_name("SECONDS");
}

void add_count(CLI::App& app, const char* name, int& count, int least, int most, const char* help) {
  app.add_option(name, count, help)->check(CLI::Range(least, most));
}

void add_models(CLI::App& app, Settings& settings) {
  app.option_defaults()->group("Models");
  app.add_option("FILE", settings.files, "Each .kiln file is served under its name, less the extension");
  CLI::Option* repository =
      app.add_option("--repository", settings.repository, "A folder of NAME/VERSION/model.kiln")
          ->check(CLI::ExistingDirectory.description(""))
          ->type_name("FOLDER");
  add_seconds(app, "--poll", settings.poll, 0, "Between looks at the repository; 0 is never")
      ->needs(repository);
  app.add_flag("--allow-loading", settings.allows_loading,
               "Lets clients load and unload the repository's models")
      ->needs(repository);
}

void add_connections(CLI::App& app, Settings& settings) {
  app.option_defaults()->group("Connections");
  app.add_option("--host", settings.host, "The address to listen on");
  add_count(app, "--port", settings.port, 0, 65535, "For REST and the metrics; 0 takes any that is free");
  app.add_option("--grpc-port", settings.grpc_port, "For gRPC, which is off without it")
      ->check(CLI::Range(0, 65535));
  add_count(app, "--connections", settings.connections, 1, 32768,
            "Connections that are served at once, for each protocol; more wait");
  add_seconds(app, "--transfer-timeout", settings.transfer_timeout, 0.1,
              "In which a request must arrive, and an answer be taken")
      ->default_str("--timeout");
  add_seconds(app, "--stop-timeout", settings.stop_timeout, 0,
              "That requests may go on after SIGTERM; then 503");
  app.add_flag("--log-calls", settings.logs_calls, "Logs every call, and not only those that fail");
}

void add_scheduling(CLI::App& app, Settings& settings) {
  app.option_defaults()->group("Scheduling");
  add_count(app, "--contexts", settings.contexts, 1, 1024, "Runs at once, for each model");
  add_count(app, "--threads", settings.threads, 0, 1024, "The most for one run; 0 is one for each CPU");
  add_count(app, "--queue", settings.queue, 0, 4096, "Requests that may wait, for each model; more get 429");
  add_count(app, "--max-batch", settings.most_joined, 1, 4096,
            "The most requests that one run joins; 1 turns batching off");
  add_count(app, "--prompt-piece", settings.prompt_piece, 1, 1 << 24,
            "Tokens of prompts that are read between two steps of generation");
  add_seconds(app, "--timeout", settings.timeout, 1e-3, "That a request may wait and run; then 504");
  add_count(app, "--sequences", settings.sequences, 1, 1 << 20,
            "Sequences that are open at once, for each model with state; a start beyond that gets 429");
  add_seconds(app, "--sequence-timeout", settings.sequence_timeout, 1e-2,
              "After which a sequence without requests is closed", 1e8);
}

void add_memory(CLI::App& app, Settings& settings) {
  app.option_defaults()->group("Memory");
  settings.most_run_bytes = available_memory() / 4;
  settings.most_memory_bytes = available_memory() / 4 * 3;
  add_size(app, "--max-request-size", settings.most_request_bytes,
           "Of a request's body; a larger one gets 413", "64MiB");
  add_size(app, "--max-request-memory", settings.most_run_bytes,
           "What one request may make a model allocate; one that needs more gets 413",
           "1/4 of the machine's");
  add_size(app, "--max-memory", settings.most_memory_bytes,
           "For all requests and sequences together; one that needs more than is left gets 503",
           "3/4 of the machine's");
}

}  // namespace

Settings read_command_line(int argc, char** argv) {
  Settings settings;
  CLI::App app("Serves .kiln files by the Open Inference Protocol.", "kiln-server");
  app.option_defaults()->always_capture_default();
  app.set_version_flag("--version", std::string("kiln-server ") + kiln_version());
  for (const auto add : {add_models, add_connections, add_scheduling, add_memory}) add(app, settings);
  try {
    app.parse(argc, argv);
    if (settings.files.empty() && settings.repository.empty())
      throw CLI::RequiredError("FILE or --repository");
  } catch (const CLI::ParseError& error) {
    std::exit(app.exit(error) == 0 ? 0 : 2);
  }
  if (settings.transfer_timeout == 0) settings.transfer_timeout = std::max(settings.timeout, 1.0);
  return settings;
}

}  // namespace kiln::server
