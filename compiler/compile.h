// The compiler's entry points.
#pragma once

#include "kiln/compiler/monitor.h"
#include "kiln/compiler/options/options.h"
#include "kiln/exec_format/writer.h"
#include "kiln/runtime.hpp"
#include "kiln/target/targets.h"

namespace kiln {

/// Writes a .kiln file. If that fails, an earlier file at `path` stays as it was.
void compile_to_file(Module module, const CompileOptions& options, const std::string& path,
                     Monitor& monitor = Monitor::none());

/// Compiles for this CPU, or for the level or GPU that KILN_TARGET names, and loads the result without a
/// file.
runtime::Executable compile_just_in_time(Module module, const CompileOptions& options = {},
                                         const runtime::CustomOps& custom_ops = {});

/// What `compile_to_file` writes.
exec_format::Contents compile(Module module, const CompileOptions& options,
                              Monitor& monitor = Monitor::none());
/// The same, with an image for each of `cpus` whatever `options.targets` says.
exec_format::Contents compile(Module module, const CompileOptions& options,
                              const std::vector<const Cpu*>& cpus, Monitor& monitor = Monitor::none());

}  // namespace kiln
