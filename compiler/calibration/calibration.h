// Running a model on samples, to learn how its products can be rounded.
#pragma once

#include "kiln/compiler/pass_runner.h"
#include "kiln/runtime.hpp"

namespace kiln {

/// The inputs of one call.
struct Sample {
  std::string label;  // for messages
  std::vector<Array> inputs;
  size_t entry = 0;
};

struct Calibration {
  /// Python and the command take no more, since each is run several times.
  static constexpr size_t most_samples = 256;

  std::vector<Sample> samples;
  runtime::CustomOps custom_ops;  // that the model calls
};

/// The options, with what the samples show in the place of the samples and of `max_error`. Without samples,
/// it only drops a measurement that was made of something else.
CompileOptions calibrated(const Module& module, CompileOptions options, const Targets& targets,
                          Monitor& monitor = Monitor::none());

}  // namespace kiln
