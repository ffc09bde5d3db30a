#pragma once

#include "kiln/compiler/options/options.h"
#include "kiln/ir/module.h"

namespace kiln::tools {

/// The compiler's options, and the one that can be read only once the model's inputs are known.
struct CommandOptions : CompileOptions {
  std::string calibration_folder;
};

/// The options with the samples of that folder, if there is one. It is laid out like --inputs, or holds
/// several such folders. Each sample is for the first entry point that it has all the inputs of.
CompileOptions with_samples(const CommandOptions& options, const Module& module);

}  // namespace kiln::tools
