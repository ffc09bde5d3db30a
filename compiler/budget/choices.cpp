// Slicing comes before fusion, so it can only estimate what it saves. This search gives it a few ceilings,
// forms the kernels for each, and lets the search of plan_search.cpp say whether they fit and at what cost.

#include "kiln/compiler/budget/choices.h"

#include <algorithm>

#include "kiln/compiler/budget/plan_search.h"
#include "kiln/compiler/gpu_limits.h"

namespace kiln {
namespace {

/// Below this, the steps of the loops take more memory than they save.
constexpr int64_t lowest_ceiling = 64 << 10;

/// The weights stay in memory only if that leaves the activations this part of the room.
constexpr int64_t least_share_beside_weights = 8;

/// Each is half of the one before.
constexpr int most_ceilings = 4;

Slicing slicing_under(const MemoryOptions& options, int64_t ceiling, bool streams_weights) {
  return {.ceiling = ceiling,
          .may_spill = options.allows(options.offload_activations),
          .may_recompute = options.recompute != Switch::off,
          .smallest_spill = options.min_offload_size,
          .merges_buffers = options.merge_remote_buffers,
          .streams_weights = streams_weights};
}

Slicing leanest_slicing(const MemoryOptions& options) {
  return slicing_under(options, options.slice_memory.value_or(lowest_ceiling), options.may_stream_weights());
}

bool asks_for_slices(const MemoryOptions& options) {
  return options.slice == Switch::on || options.slice_memory;
}

bool may_slice(const Program& canonical, const MemoryOptions& options) {
  if (options.slice == Switch::off && options.slice_memory)
    fail("--slice-memory has no effect with --slice off");
  const bool has_stages = canonical.distribution.has_stages_to_cut(canonical.module);
  if (has_stages && asks_for_slices(options))
    fail("--slice and --slice-memory do not go with stages, which would have to cut through a loop");
  return options.slice != Switch::off && !has_stages;
}

/// What the options ask for, or else what is fastest. The estimate knows nothing of narrow products, nor of a
/// GPU's caches.
std::optional<Slicing> slicing_without_budget(const Program& canonical, const PassRunner& run) {
  const MemoryOptions& options = run.options().memory;
  if (!may_slice(canonical, options)) return std::nullopt;
  if (asks_for_slices(options)) return leanest_slicing(options);
  if (run.options().precision.lowers() || run.targets().has_gpus() || options.offload_weights == Switch::on)
    return std::nullopt;
  return Slicing{.may_recompute = options.recompute != Switch::off};
}

class SlicingSearch {
 public:
  SlicingSearch(const Program& canonical, const PassRunner& run, int64_t margin)
      : canonical_(canonical), run_(run.for_trials()), options_(run.options().memory), margin_(margin) {}

  MemoryChoices run() {
    const std::optional<Slicing> usual = slicing_without_budget(canonical_, run_);
    try_out(usual);
    if (!may_slice(canonical_, options_) || asks_for_slices(options_))
      return best_ ? best_->choices : leanest_of({usual});
    if (best_ && best_->moves_nothing) return best_->choices;

    const Footprint fixed = fixed_footprint(canonical_.module, run_.options().compress);
    const int64_t room = *options_.budget - margin_ - fixed.inputs - fixed.outputs - fixed.program;
    const int64_t beside_weights = room - fixed.weights - fixed.variables;
    if (options_.offload_weights == Switch::off ||
        (options_.offload_weights == Switch::automatic && beside_weights > room / least_share_beside_weights))
      lower_ceiling(beside_weights, /*streams_weights=*/false);
    if (options_.may_stream_weights() &&
        !(best_ && best_->choices.slicing && best_->choices.slicing->ceiling && best_->keeps_weights))
      lower_ceiling(room * 2 / 3, /*streams_weights=*/true);
    if (!best_) try_out(std::nullopt);
    if (!best_) try_out(leanest_slicing(options_));
    return best_ ? best_->choices : leanest_of({std::nullopt, leanest_slicing(options_)});
  }

 private:
  struct Trial {
    std::shared_ptr<const Program> sliced;
    Program kernels;
    ScheduleTable schedules;
    std::optional<bool> fits;
  };

  struct Best {
    MemoryChoices choices;
    double cycles;
    bool moves_nothing, keeps_weights;
  };

  void lower_ceiling(int64_t ceiling, bool streams_weights) {
    // Buffers leave gaps, and workers need scratch.
    ceiling -= ceiling / 8;
    for (int i = 0; i < most_ceilings && ceiling > lowest_ceiling; ++i, ceiling /= 2)
      if (try_out(slicing_under(options_, ceiling, streams_weights))) break;
  }

  /// Slicings that come to the same share a trial.
  Trial& trial_of(const std::optional<Slicing>& slicing) {
    Program program = canonical_.copy();
    if (slicing) slice_program(program, *slicing, run_);
    std::vector<std::string> loops;
    for (const Saving& saving : program.savings) loops.push_back(saving.source);
    if (const auto known = trials_.find(loops); known != trials_.end()) return known->second;
    auto sliced = loops.empty() ? nullptr : std::make_shared<const Program>(program.copy());
    make_kernels(program, run_);
    if (run_.targets().has_gpus()) expect_gpu_can_run(program.module, /*checks_sizes=*/false);
    ScheduleTable schedules = schedules_for(program.module, run_.targets());
    return trials_.emplace(loops, Trial{std::move(sliced), std::move(program), std::move(schedules)})
        .first->second;
  }

  /// Says whether it fits.
  bool try_out(const std::optional<Slicing>& slicing) {
    auto& [sliced, kernels, schedules, fits] = trial_of(slicing);
    if (fits) return *fits;
    const std::optional<MemoryPlan> plan = plan_within_budget(kernels, schedules, run_, margin_);
    const auto is_weight = [](const Saving& saving) { return saving.weight != Literal(); };
    if (plan && (!best_ || plan->cycles < best_->cycles))
      best_ = {{slicing, sliced, plan->measures},
               plan->cycles,
               plan->savings.size() == kernels.savings.size(),
               std::ranges::none_of(plan->savings, is_weight)};
    return fits.emplace(plan.has_value());
  }

  /// It must not depend on the budget, so that the budget which an error names will work. Where each has a
  /// size with no bound, the last one says which.
  MemoryChoices leanest_of(const std::vector<std::optional<Slicing>>& slicings) {
    MemoryChoices leanest;
    int64_t least = unbounded;
    for (const std::optional<Slicing>& slicing : slicings) {
      auto& [sliced, kernels, schedules, fits] = trial_of(slicing);
      try {
        const MemoryPlan plan = leanest_plan(kernels, schedules, run_);
        if (plan.footprint.total() >= least) continue;
        least = plan.footprint.total();
        leanest = {slicing, sliced, plan.measures};
      } catch (const NoBound&) {
        if (!leanest.measures && &slicing == &slicings.back()) throw;
      }
    }
    return leanest;
  }

  const Program& canonical_;
  const PassRunner run_;
  const MemoryOptions& options_;
  const int64_t margin_;
  std::optional<Best> best_;
  std::map<std::vector<std::string>, Trial> trials_;
};

}  // namespace

MemoryChoices choose_measures(const Program& canonical, const PassRunner& run, int64_t margin) {
  if (run.options().memory.budget) return SlicingSearch(canonical, run, margin).run();
  return {slicing_without_budget(canonical, run)};
}

}  // namespace kiln
