#pragma once

#include <functional>
#include <string>

#include "kiln/tools/report/free_dimensions.h"
#include "kiln/tools/run/run.h"

namespace kiln::tools {

struct BenchOptions : CallOptions {
  DimensionValues dims;  ///< For generated inputs.
  double seconds = 1;
  bool streams = false;
  bool json = false;
  bool profile = false;
  bool lists_steps = false;
  std::string trace_file;
};

/// Times `load`, a first run and then steady runs, and reports on standard output.
void bench(const std::function<runtime::Executable()>& load, const BenchOptions& options);

}  // namespace kiln::tools
