#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kiln/runtime.hpp"
#include "kiln/tools/report/printing.h"

namespace kiln::tools {

struct IoSpan {
  int worker;       ///< From 1; 0 if the caller had to do it itself.
  double start_ms;  ///< From when profiling began.
  double ms;
};

struct StepProfile {
  std::string kernel;  ///< Its name, or the kind of any other step, such as "copy".
  std::vector<std::string> sources;
  int64_t flops = 0;  ///< These are for all the times that it runs in one run.
  int64_t bytes = 0;
  std::vector<double> times_ms;  ///< In each run.
  std::vector<IoSpan> io_spans;  ///< Likewise, if it is a transfer on an IO worker.
  int stage = 0;
};

struct Profile {
  std::vector<double> starts_ms;  ///< Of each run, from when profiling began.
  std::vector<StepProfile> steps;
};

/// Times each step over repeated runs of a context that has its inputs.
Profile measure_profile(const runtime::Executable& executable, runtime::Context& context, double seconds);

/// The first few runs in Chrome's trace format, which Perfetto opens.
void write_trace(const Profile& profile, const std::string& path);

}  // namespace kiln::tools
