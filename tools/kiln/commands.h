// The commands that need the compiler, apart from how their arguments are parsed.
#pragma once

#include "kiln/compiler/options/options.h"
#include "kiln/tools/kiln/console_monitor.h"
#include "kiln/tools/run/run.h"

namespace kiln::tools {

kiln::Array read_array(const std::string& path, std::optional<DType> wanted = std::nullopt);
/// Of one call, if there is a file for the input.
std::optional<Ints> given_shape(const CallOptions& options, const std::string& input);

/// The compiler's own options, and --const, which reads .npy files.
OptionTable command_line_options(CompileOptions& options);
void apply_config_file(const OptionTable& table, const std::string& path);

void compile_command(const std::string& model, const std::string& output, const CompileOptions& options,
                     const Diagnostics& diagnostics, bool skips_cache);
void verify_command(const CallOptions& call, const CompileOptions& options);
/// Runs the whole pipeline if `passes` is not given.
void opt_command(const std::string& model, const CompileOptions& options,
                 const std::optional<std::vector<std::string>>& passes, bool elides_constants,
                 const std::string& kir_output);

/// Loads a .kiln file, or compiles a model with the JIT.
runtime::Executable load_or_compile(CallOptions& options);

}  // namespace kiln::tools
