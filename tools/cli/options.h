// Options that several commands take.
#pragma once

#include "kiln/tools/report/free_dimensions.h"
#include "kiln/tools/run/run.h"

namespace CLI {
class App;
class Option;
}  // namespace CLI

namespace kiln::tools {

/// FILE, --inputs, --input, --entry and --threads.
void add_call_options(CLI::App& command, CallOptions& options);

/// --dim NAME=N.
CLI::Option* add_dim_option(CLI::App& command, DimensionValues& dims, const std::string& help);

}  // namespace kiln::tools
