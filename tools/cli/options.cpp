#include "kiln/tools/cli/options.h"

#include <CLI/CLI.hpp>

#include <charconv>
#include <set>

#include "kiln/support/concat.h"

namespace kiln::tools {
namespace {

/// Adds an option that may be repeated, whose values have the form NAME=VALUE.
CLI::Option* add_assignments(CLI::App& command, const std::string& option, const std::string& form,
                             const std::string& help,
                             const std::function<void(const std::string&, const std::string&)>& assign) {
  const auto take = [=](const std::vector<std::string>& assignments) {
    std::set<std::string> names;
    for (const std::string& assignment : assignments) {
      const size_t equals = assignment.find('=');
      if (equals == std::string::npos || equals == 0 || equals + 1 == assignment.size())
        throw CLI::ValidationError(option, concat({"expected ", form, ", got '", assignment, "'"}));
      const std::string name = assignment.substr(0, equals);
      if (!names.insert(name).second)
        throw CLI::ValidationError(option, concat({"'", name, "' is given twice"}));
      assign(name, assignment.substr(equals + 1));
    }
  };
  return command.add_option_function<std::vector<std::string>>(option, take, help)
      ->type_name(form)
      ->allow_extra_args(false);
}

}  // namespace

void add_call_options(CLI::App& command, CallOptions& options) {
  command.add_option("FILE", options.file, "What to run")->required()->type_name("");
  command.add_option("--inputs", options.input_folder, "A folder with one NAME.npy for each input")
      ->type_name("DIR");
  add_assignments(
      command, "--input", "NAME=FILE", "One input's .npy file; overrides --inputs",
      [&options](const std::string& name, const std::string& file) { options.input_files[name] = file; });
  command.add_option("--entry", options.entry, "The entry point (default: the first)")->type_name("NAME");
  command.add_option("--threads", options.threads, "Threads to use (default: one for each available CPU)")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
}

CLI::Option* add_dim_option(CLI::App& command, DimensionValues& dims, const std::string& help) {
  return add_assignments(
      command, "--dim", "NAME=N", help, [&dims](const std::string& name, const std::string& text) {
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), dims[name]);
        if (error != std::errc() || end != text.data() + text.size())
          throw CLI::ValidationError("--dim",
                                     concat({"expected a whole number for ", name, ", got '", text, "'"}));
      });
}

}  // namespace kiln::tools
