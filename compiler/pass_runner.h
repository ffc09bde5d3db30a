#pragma once

#include "kiln/compiler/monitor.h"
#include "kiln/compiler/pass_list.h"

namespace kiln {

/// Every pass of a compilation goes through this. It times the pass, verifies a module that the pass has
/// changed, and shows the result to the monitor. Each call says whether anything changed.
class PassRunner {
 public:
  /// For the default options.
  PassRunner();
  /// Resolves the options' targets, unless it is given others. The options must outlive it.
  explicit PassRunner(const CompileOptions& options, Monitor& monitor = Monitor::none());
  PassRunner(const CompileOptions& options, Targets targets, Monitor& monitor);

  /// Applies a pass that stands alone to every entry and body, and removes the dead code that it leaves.
  bool operator()(const Pass& pass, Module& module) const;
  bool operator()(std::string_view pass, Module& module) const { return (*this)(find_pass(pass), module); }
  /// For any other: `carry_out` changes the module as its planner has decided.
  bool operator()(std::string_view pass, Module& module, const std::function<bool()>& carry_out) const;

  /// One that only times, for a search that throws its modules away and then repeats the best.
  PassRunner for_trials() const;

  const CompileOptions& options() const { return options_; }
  const Targets& targets() const { return targets_; }
  Monitor& monitor() const { return monitor_; }

 private:
  bool run(const Pass& pass, Module& module, const std::function<bool()>& change) const;

  const CompileOptions& options_;
  Targets targets_;
  Monitor& monitor_;
  bool is_for_trials_ = false;
};

}  // namespace kiln
