// What `kiln` and `kiln-run` share of their command lines.
#pragma once

#include <functional>
#include <string>

#include "kiln/tools/run/run.h"

namespace CLI {
class App;
}

namespace kiln::tools {

/// All of a `main`. `define` adds the options and the callbacks that do the work. Returns the exit status:
/// 0, 1 after a failure or 2 after wrong usage, which it reports on standard error.
int run_main(int argc, const char* const* argv, const std::string& name, const std::string& description,
             const std::function<void(CLI::App&)>& define);

/// Turns `options.file` into an executable. It removes from `options.input_files` any input that it freezes.
using Load = std::function<runtime::Executable(CallOptions& options)>;

/// Each gives `command` its options and its action.
void define_run_command(CLI::App& command, Load load = load_file);
void define_bench_command(CLI::App& command, Load load = load_file);
void define_inspect_command(CLI::App& command);

}  // namespace kiln::tools
