#include "kiln/tools/kiln/arguments.h"

#include <CLI/CLI.hpp>

#include "kiln/compiler/pass_list.h"
#include "kiln/support/spelling.h"
#include "kiln/tools/cli/command_line.h"
#include "kiln/tools/cli/options.h"
#include "kiln/tools/kiln/commands.h"

namespace kiln::tools {
namespace {

enum class Taking : uint8_t { all_options, those_that_shape_the_graph };

/// Gives a command the compile options. The command line overrides --config.
class CompileArguments {
 public:
  explicit CompileArguments(CLI::App& command, Taking taking = Taking::all_options)
      : table_(command_line_options(options_)) {
    if (taking != Taking::all_options)
      std::erase_if(table_, [](const Option& option) { return !option.shapes_graph; });
    for (const Option& option : table_) {
      const std::string name = "--" + option.name;
      if (option.kind == Option::Kind::flag)
        given_.emplace_back(&option, command.add_flag(name, option.help));
      else if (option.kind != Option::Kind::record)
        given_.emplace_back(&option,
                            command.add_option(name, option.help)->type_name(option.value_name)->take_all());
    }
    if (taking == Taking::all_options)
      command.add_option("--config", config_, "Read compile options from a JSON object")->type_name("FILE");
  }

  const CommandOptions& parse() {
    if (!config_.empty()) apply_config_file(table_, config_);
    for (const auto& [option, argument] : given_)
      for (const std::string& value : argument->results()) set(*option, value);
    return options_;
  }

 private:
  static void set(const Option& option, const std::string& value) {
    try {
      option.set(value);
    } catch (const Error& error) {
      // A file that cannot be read is a failure; any other bad value is wrong usage.
      if (option.name == "const" && value.find('=') != std::string::npos) throw;
      throw CLI::ValidationError("--" + option.name, error.what());
    }
  }

  CommandOptions options_;
  OptionTable table_;
  std::vector<std::pair<const Option*, const CLI::Option*>> given_;
  std::string config_;
};

constexpr const char* model_help = "An .onnx, .pt2, .gguf, .kir or GraphIr text file";

/// It takes `names` too.
CLI::Validator is_a_pass(std::vector<std::string> names = {}) {
  for (const Pass& pass : all_passes()) names.emplace_back(pass.name);
  const auto check = [names](const std::string& given) {
    return std::ranges::count(names, given) > 0 ? "" : unknown_name("pass", given, names);
  };
  return {check, ""};
}

void define_compile_command(CLI::App& command) {
  struct Arguments {
    std::string model;
    CompileOutputs outputs;
    Diagnostics diagnostics;
    bool skips_cache = false;
  };
  const auto given = std::make_shared<Arguments>();
  command.add_option("MODEL", given->model, model_help)->required()->type_name("");
  command.add_option("-o,--output", given->outputs.executable, "The .kiln file to write")
      ->required()
      ->type_name("FILE");
  const auto options = std::make_shared<CompileArguments>(command);
  command
      .add_option("--save-config", given->outputs.config,
                  "Write the options, with what calibration chose, for --config")
      ->type_name("FILE");
  command.add_flag("--no-cache", given->skips_cache, "Neither read nor write the compile cache");
  Diagnostics& diagnostics = given->diagnostics;
  command.add_flag("--time-passes", diagnostics.time_passes, "Report the time of each pass and phase");
  command.add_option("--dump-after", diagnostics.dump_after, "Print GraphIr after these passes")
      ->check(is_a_pass())
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("LIST");
  command.add_flag("--dump-schedules", diagnostics.dumps_schedules,
                   "Print each kernel's family, work items and scratch");
  command.add_option("--dump-llvm", diagnostics.llvm_file, "Write the kernels' LLVM IR")->type_name("FILE");
  command.add_option("--dump-asm", diagnostics.assembly_file, "Write the kernels' assembly")
      ->type_name("FILE");
  command.add_option("--dump-glsl", diagnostics.glsl_file, "Write a GPU's kernels as GLSL")
      ->type_name("FILE");
  command.add_option("--dump-msl", diagnostics.metal_file, "Write a GPU's kernels as Metal source")
      ->type_name("FILE");
  command.callback([=] {
    compile_command(given->model, given->outputs, options->parse(), given->diagnostics, given->skips_cache);
  });
}

void define_verify_command(CLI::App& command) {
  const auto call = std::make_shared<CallOptions>();
  add_call_options(command, *call);
  command.remove_option(command.get_option("--threads"));
  command.get_option("FILE")->description(model_help);
  command.get_option("--entry")->description("The entry point (default: each in turn)");
  const auto options = std::make_shared<CompileArguments>(command);
  command.callback([=] { verify_command(*call, options->parse()); });
}

void define_opt_command(CLI::App& command) {
  struct Arguments {
    std::string model, output;
    std::vector<std::string> passes;
    bool elides = false;
  };
  const auto given = std::make_shared<Arguments>();
  command.add_option("MODEL", given->model, model_help)->required()->type_name("");
  command
      .add_option("--passes", given->passes,
                  "Run these passes in turn, or none, instead of the whole pipeline")
      ->check(is_a_pass(/*names=*/{"none"}))
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("LIST");
  CLI::Option* elide =
      command.add_flag("--elide-constants", given->elides, "Leave out the elements of large constants");
  command.add_option("-o,--output", given->output, "Save a .kir file instead of printing")
      ->type_name("FILE")
      ->excludes(elide);
  const auto options = std::make_shared<CompileArguments>(command, Taking::those_that_shape_the_graph);
  command.callback([=] {
    opt_command(given->model, options->parse(),
                given->passes.empty() ? std::nullopt : std::optional(given->passes), given->elides,
                given->output);
  });
}

void define_commands(CLI::App& app) {
  app.require_subcommand(1);
  define_compile_command(*app.add_subcommand("compile", "Compile a model to a .kiln file"));
  define_run_command(
      *app.add_subcommand("run", "Run a .kiln file, or a model through the JIT, on .npy inputs"),
      load_or_compile);
  define_bench_command(*app.add_subcommand("bench", "Time a .kiln file or a model"), load_or_compile);
  define_inspect_command(*app.add_subcommand("inspect", "Show a .kiln file's signature and memory plan"));
  define_verify_command(
      *app.add_subcommand("verify", "Compare compiled code with the reference interpreter"));
  define_opt_command(*app.add_subcommand("opt", "Print a model as GraphIr text, after passes"));
}

}  // namespace

int run_kiln(int argc, const char* const* argv) {
  return run_main(argc, argv, "kiln", "Compiles tensor programs ahead of time.", define_commands);
}

}  // namespace kiln::tools
