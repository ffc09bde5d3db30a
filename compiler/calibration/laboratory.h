// Trial executables. They run on this CPU whatever the targets are, since every level rounds alike.
#pragma once

#include "kiln/compiler/calibration/calibration.h"

namespace kiln {

using Samples = std::vector<const Sample*>;
using Outputs = std::vector<Array>;

class Laboratory {
 public:
  /// The options must outlive it.
  Laboratory(const CompileOptions& options, Monitor& monitor);

  const Samples& samples() const { return samples_; }
  /// For an error budget, every third sample of an entry point that has enough. Nothing is derived from
  /// those.
  bool is_held_out(const Sample* sample) const { return held_out_.contains(sample); }
  const CompileOptions& options() const { return options_; }
  Monitor& monitor() const { return monitor_; }

  runtime::Executable build(Module module) const;
  /// Runs the samples in turn, from the variables' initial values. `last_variable` replaces one of those.
  /// Throws an Error that names a sample on which the model fails.
  void run(const runtime::Executable& executable, const Samples& samples,
           const std::function<void(const Sample*, Outputs)>& visit,
           const std::optional<Array>& last_variable = std::nullopt) const;

 private:
  const Calibration& calibration_;
  Samples samples_;
  std::set<const Sample*> held_out_;
  CompileOptions options_;
  Monitor& monitor_;
};

}  // namespace kiln
