#include "kiln/tools/cli/command_line.h"

#include <CLI/CLI.hpp>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "kiln/os/output_file.h"
#include "kiln/support/concat.h"
#include "kiln/support/spelling.h"
#include "kiln/tools/cli/options.h"

namespace kiln::tools {
namespace {

constexpr int exit_failure = 1;
constexpr int exit_usage = 2;

/// A word that was not understood is likelier to be the cause than whatever is then missing.
std::string cause_of(const CLI::ParseError& error, const CLI::App& app) {
  const CLI::App& command = app.get_subcommands().empty() ? app : *app.get_subcommands().front();
  std::vector<std::string> options, commands;
  for (const CLI::Option* option : command.get_options())
    for (const std::string& name : option->get_lnames()) options.push_back(name);
  for (const CLI::App* inner : command.get_subcommands({})) commands.push_back(inner->get_name());
  for (const std::string& word : command.remaining()) {
    if (!word.starts_with('-') && !commands.empty()) return unknown_name("command", word, commands);
    if (!word.starts_with("--") || word == "--") continue;
    const std::string name = word.substr(2, word.find('=') - 2), nearest = nearest_name(name, options);
    return concat(
        {"unknown option '--", name, "'", nearest.empty() ? "" : "; did you mean '--" + nearest + "'?"});
  }
  return error.what();
}

}  // namespace

int run_main(int argc, const char* const* argv, const std::string& name, const std::string& description,
             const std::function<void(CLI::App&)>& define) {
  const auto report = [&](int status, const std::string& message) {
    std::fprintf(stderr, "%s: %s\n", name.c_str(), message.c_str());
    return status;
  };
  OutputFile::remove_when_interrupted();
  CLI::App app(description, name);
  try {
    app.set_version_flag("--version", concat({name, " ", kiln_version()}));
    define(app);
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
  } catch (const CLI::ParseError& error) {
    return report(exit_usage, concat({cause_of(error, app), " (see --help)"}));
  } catch (const std::bad_alloc&) {
    return report(exit_failure, "out of memory");
  } catch (const std::exception& error) {
    return report(exit_failure, error.what());
  }
  if (std::fflush(stdout) != 0 || std::ferror(stdout))
    return report(exit_failure, concat({"cannot write to standard output: ", std::strerror(errno)}));
  return 0;
}

void define_run_command(CLI::App& command, Load load) {
  const auto options = std::make_shared<RunOptions>();
  add_call_options(command, *options);
  command.add_option("--outputs", options->output_folder, "A folder to get one NAME.npy for each output")
      ->type_name("DIR");
  command.add_flag("--stream", options->inputs_are_stacked,
                   "The first axis of each input counts the elements of a stream");
  command.callback([options, load = std::move(load)] { run(load(*options), *options); });
}

}  // namespace kiln::tools
