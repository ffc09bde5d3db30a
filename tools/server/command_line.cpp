#include "kiln/server/command_line.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <map>

#include "kiln/runtime.h"
#include "kiln/server/base/memory_limit.h"

namespace kiln::server {
namespace {

CLI::Validator as_bytes() {
  std::map<std::string, double> units{{"b", 1}};
  double binary = 1, decimal = 1;
  for (const std::string prefix : {"k", "m", "g"}) {
    units[prefix] = units[prefix + "ib"] = binary *= 1024;
    units[prefix + "b"] = decimal *= 1000;
  }
  return CLI::AsNumberWithUnit(units).description("");
}

void add_size(CLI::App& app, const char* name, size_t& bytes, const char* help, const char* by_default) {
  app.add_option_function<double>(
         name, [&bytes](double given) { bytes = static_cast<size_t>(given); }, help)
      ->transform(as_bytes())
      ->check(CLI::Range(1.0, 1e15).description(""))
      ->type_name("SIZE")
      ->default_str(by_default);
}

void add_models(CLI::App& app, Settings& settings) {
  app.option_defaults()->group("Models");
  app.add_option("FILE", settings.files, "Each .kiln file is served under its name, less the extension");
  CLI::Option* repository =
      app.add_option("--repository", settings.repository, "A folder of NAME/VERSION/model.kiln")
          ->check(CLI::ExistingDirectory.description(""))
          ->type_name("FOLDER");
  app.add_option("--poll", settings.poll, "Seconds between looks at the repository; 0 is never")
      ->check(CLI::Range(0.0, 1e6))
      ->needs(repository);
  app.add_flag("--allow-loading", settings.allows_loading,
               "Lets clients load and unload the repository's models")
      ->needs(repository);
}

void add_connections(CLI::App& app, Settings& settings) {
  app.option_defaults()->group("Connections");
  app.add_option("--host", settings.host, "The address to listen on");
  app.add_option("--port", settings.port, "For REST and the metrics; 0 takes any that is free")
      ->check(CLI::Range(0, 65535));
  app.add_option("--grpc-port", settings.grpc_port, "For gRPC, which is off without it")
      ->check(CLI::Range(0, 65535));
  app.add_option("--connections", settings.connections,
                 "Connections that are served at once, for each protocol; more wait")
      ->check(CLI::Range(1, 32768));
  app.add_option("--transfer-timeout", settings.transfer_timeout,
                 "Seconds in which a request must arrive, and an answer be taken")
      ->check(CLI::Range(1e-1, 1e6))
      ->default_str("--timeout");
  app.add_option("--stop-timeout", settings.stop_timeout,
                 "Seconds that requests may go on after SIGTERM; then 503")
      ->check(CLI::Range(0.0, 1e6));
  app.add_flag("--log-calls", settings.logs_calls, "Logs every call, and not only those that fail");
}

void add_scheduling(CLI::App& app, Settings& settings) {
  app.option_defaults()->group("Scheduling");
  app.add_option("--contexts", settings.contexts, "Runs at once, for each model")->check(CLI::Range(1, 1024));
  app.add_option("--threads", settings.threads, "The most for one run; 0 is one for each CPU")
      ->check(CLI::Range(0, 1024));
  app.add_option("--queue", settings.queue, "Requests that may wait, for each model; more get 429")
      ->check(CLI::Range(0, 4096));
  app.add_option("--max-batch", settings.most_joined,
                 "The most requests that one run joins; 1 turns batching off")
      ->check(CLI::Range(1, 4096));
  app.add_option("--prompt-piece", settings.prompt_piece,
                 "Tokens of prompts that are read between two steps of generation")
      ->check(CLI::Range(1, 1 << 24));
  app.add_option("--timeout", settings.timeout, "Seconds that a request may wait and run; then 504")
      ->check(CLI::Range(1e-3, 1e6));
  app.add_option("--sequences", settings.sequences,
                 "Sequences that are open at once, for each model with state; a start beyond that gets 429")
      ->check(CLI::Range(1, 1 << 20));
  app.add_option("--sequence-timeout", settings.sequence_timeout,
                 "Seconds after which a sequence without requests is closed")
      ->check(CLI::Range(1e-2, 1e8));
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
