// Apart from command_line.cpp so that kiln-run links none of this.
#include <CLI/CLI.hpp>

#include <memory>

#include "kiln/tools/bench/bench.h"
#include "kiln/tools/cli/command_line.h"
#include "kiln/tools/cli/options.h"
#include "kiln/tools/inspect/inspect.h"

namespace kiln::tools {

void define_inspect_command(CLI::App& command) {
  const auto options = std::make_shared<InspectOptions>();
  command.add_option("FILE", options->file, "A .kiln file")->required()->type_name("");
  command.add_option("--entry", options->entry, "The entry point (default: the first)")->type_name("NAME");
  add_dim_option(command, options->dims, "Show the memory plan at this value of a free dimension");
  command.add_flag("--gpu", options->is_of_gpu_program,
                   "Describe the GPU's program, in a file that also has one for CPUs");
  command.add_flag("--json", options->json, "Print JSON");
  command.add_flag("--steps", options->lists_steps, "List the steps and what they read and write")
      ->excludes("--json");
  command.add_option("--html", options->html_file, "Write a page that draws the memory plan")
      ->type_name("FILE");
  command.callback([options] { inspect(*options); });
}

void define_bench_command(CLI::App& command, Load load) {
  const auto options = std::make_shared<BenchOptions>();
  add_call_options(command, *options);
  add_dim_option(command, options->dims, "A free dimension's value, when the inputs are generated")
      ->excludes("--inputs", "--input");
  command.add_option("--seconds", options->seconds, "How long to measure (default: 1)")
      ->type_name("S")
      ->check(CLI::Range(0.0, 86400.0).description(""));
  command.add_flag("--json", options->json, "Print JSON");
  command.add_flag("--stream", options->streams,
                   "Drive it as a stream, with its stages and replicas side by side");
  CLI::Option* profile = command.add_flag("--profile", options->profile, "Also show where the time goes");
  command.add_flag("--steps", options->lists_steps, "List every step of the profile")
      ->needs(profile)
      ->excludes("--json");
  command.add_option("--trace", options->trace_file, "Write a Chrome trace of the steps")->type_name("FILE");
  command.callback([options, load = std::move(load)] { bench([&] { return load(*options); }, *options); });
}

}  // namespace kiln::tools
