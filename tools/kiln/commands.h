// The commands that need the compiler, apart from how their arguments are parsed.
#pragma once

#include "kiln/tools/kiln/console_monitor.h"
#include "kiln/tools/kiln/samples.h"
#include "kiln/tools/run/run.h"

namespace kiln::tools {

kiln::Array read_array(const std::string& path, std::optional<DType> wanted = std::nullopt);
/// Lets an importer ask which inputs the call has files for, and what their shapes are.
ImportOptions with_given_inputs(ImportOptions options, const CallOptions& call);

/// The compiler's own options, and --const and --calibration, which read .npy files.
OptionTable command_line_options(CommandOptions& options);
void apply_config_file(const OptionTable& table, const std::string& path);

struct CompileOutputs {
  std::string executable;
  std::string config;  // the options that make the same executable again; none if empty
};
void compile_command(const std::string& model, const CompileOutputs& outputs, const CommandOptions& options,
                     const Diagnostics& diagnostics, bool skips_cache);
void verify_command(const CallOptions& call, const CommandOptions& options);
/// Runs the whole pipeline if `passes` is not given.
void opt_command(const std::string& model, const CommandOptions& options,
                 const std::optional<std::vector<std::string>>& passes, bool elides_constants,
                 const std::string& kir_output);

/// Loads a .kiln file, or compiles a model with the JIT.
runtime::Executable load_or_compile(CallOptions& options);

}  // namespace kiln::tools
