// Runs the memory passes as far as some measures say, and plans the result. plan_search.h chooses the
// measures.
#pragma once

#include "kiln/compiler/budget/footprint.h"
#include "kiln/compiler/program.h"
#include "kiln/passes/memory/passes.h"

namespace kiln {

/// How much memory transfers may use.
struct TransferRoom {
  int64_t io_bytes;     // that may be on their way at once
  int64_t slice_bytes;  // of a weight that comes in slices
};

/// How far each pass goes.
struct Measures {
  std::set<std::string> offloaded_variables;
  int64_t ceiling = unbounded;
  bool streams_weights = false;
  std::unordered_set<Literal> resident_weights;
  TransferRoom room{};
  bool may_recompute = true;  // Recomputing keeps operands live, and so can raise the floor.
  int workers = 1;
  bool are_leanest = false;  // nothing was found to fit, and these come closest whatever the budget
};

struct MemoryPlan {
  Measures measures;
  Module module;
  std::vector<Plan> plans;  // one for each entry
  Savings savings;
  double cycles = 0;    // that they add to a run
  Footprint footprint;  // under a budget
};

/// Makes plans for one program of kernels, and keeps the modules that several of them share.
class MemoryPlanner {
 public:
  MemoryPlanner(const Program& kernels, ScheduleTable& schedules, const PassRunner& run);

  /// The combinations that the options allow, the lightest first. Those that differ only in their room for
  /// transfers are together, the largest first.
  std::vector<std::vector<Measures>> starting_points();
  /// Those that the options ask for, whatever the budget.
  Measures required_measures() { return starting_points().front().front(); }

  /// The most bytes that are live at once under no ceiling.
  int64_t peak_for(const Measures& measures) { return ordered_for(measures).peak; }
  /// The lowest ceiling that can be kept to. Aiming lower would only add work.
  int64_t floor_for(const Measures& measures);

  /// A trial's passes are neither verified nor shown, so the best is made again by `carry_out`.
  MemoryPlan try_out(const Measures& measures) { return apply(measures, ordered_for(measures), trial_); }
  MemoryPlan carry_out(const Measures& measures);

 private:
  /// A module with some variables offloaded, in the order in which it will run.
  struct Ordered {
    Module module;
    Savings savings;
    int64_t peak = 0;
    std::map<bool, int64_t> floors;                                          // by `may_recompute`
    std::map<std::pair<int64_t, bool>, std::pair<Module, Savings>> reliefs;  // by the ceiling, and that
  };

  Ordered put_in_order(const Measures& measures, const PassRunner& run) const;
  Ordered& ordered_for(const Measures& measures);
  const std::pair<Module, Savings>& relieved(Ordered& ordered, const Measures& measures, int64_t ceiling,
                                             const PassRunner& run) const;
  MemoryPlan apply(const Measures& measures, Ordered& ordered, const PassRunner& run);

  const Module& module_;
  const std::vector<Role>& roles_;
  const Savings& of_slicing_;
  const PassRunner& run_;
  const PassRunner trial_;
  const MemoryOptions& options_;
  FootprintMeter meter_;
  std::map<std::set<std::string>, Ordered> ordered_;  // by the offloaded variables
};

/// Takes these measures on a program of kernels, or else those that the options ask for.
MemoryPlan plan_memory(const Program& kernels, ScheduleTable& schedules, const PassRunner& run,
                       const std::optional<Measures>& measures = {});

}  // namespace kiln
