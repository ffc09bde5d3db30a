// Slicing comes before fusion, so it can only estimate what it saves. This search gives it a few ceilings,
// forms the kernels for each, and lets the search of memory_plan.cpp say whether they fit and at what cost.

#include "kiln/compiler/budget/slicing_search.h"

#include <algorithm>

#include "kiln/compiler/budget/memory_plan.h"

namespace kiln {
namespace {

/// Below this, the steps of the loops take more memory than they save.
constexpr int64_t lowest_ceiling = 64 << 10;

/// The weights stay in memory only if that leaves the activations this part of the room.
constexpr int64_t least_share_beside_weights = 8;

/// Each lower ceiling is this much of the one before.
constexpr double next_ceiling = 0.5;
constexpr int most_ceilings = 4;

class Search {
 public:
  Search(const Program& canonical, const PassRunner& run, int64_t margin)
      : canonical_(canonical), run_(run.for_trials()), options_(run.options().memory), margin_(margin) {}

  std::optional<Slicing> run() {
    if (options_.slice == Switch::on || options_.slice_memory)
      return under(options_.slice_memory.value_or(lowest_ceiling), options_.may_stream_weights());
    if (!options_.budget) return for_speed();

    // What is fastest without a budget may need nothing more.
    try_out(for_speed());
    if (best_ && best_->moves_nothing) return best_->slicing;
    const Footprint fixed = fixed_footprint(canonical_.module, run_.options().compress);
    const int64_t room = *options_.budget - margin_ - fixed.inputs - fixed.outputs - fixed.program;
    const int64_t beside_weights = room - fixed.weights - fixed.variables;
    const bool keeps_weights =
        options_.offload_weights == Switch::off ||
        (options_.offload_weights == Switch::automatic && beside_weights > room / least_share_beside_weights);
    if (keeps_weights) lower_ceiling(beside_weights, /*streams_weights=*/false);
    if (options_.may_stream_weights() && !(best_ && best_->moves_no_weight))
      lower_ceiling(room * 2 / 3, /*streams_weights=*/true);
    if (!best_) try_out(leanest_slicing());
    return best_ ? best_->slicing : leanest();
  }

 private:
  struct Trial {
    std::optional<Slicing> slicing;
    double cycles;
    bool moves_nothing, moves_no_weight;
  };

  /// The estimate knows nothing of narrow products, nor of a GPU's caches.
  std::optional<Slicing> for_speed() const {
    if (run_.options().precision.lowers() || run_.targets().has_gpus()) return std::nullopt;
    return Slicing{.may_recompute = options_.recompute != Switch::off};
  }

  Slicing under(int64_t ceiling, bool streams_weights) const {
    return {.ceiling = ceiling,
            .may_spill = options_.allows(options_.offload_activations),
            .may_recompute = options_.recompute != Switch::off,
            .smallest_spill = options_.min_offload_size,
            .merges_buffers = options_.merge_remote_buffers,
            .streams_weights = streams_weights};
  }

  Slicing leanest_slicing() const { return under(lowest_ceiling, options_.may_stream_weights()); }

  void lower_ceiling(int64_t ceiling, bool streams_weights) {
    // Buffers leave gaps, and workers need scratch.
    ceiling -= ceiling / 8;
    for (int i = 0;
         i < most_ceilings && ceiling > lowest_ceiling && !try_out(under(ceiling, streams_weights)); ++i)
      ceiling = static_cast<int64_t>(next_ceiling * static_cast<double>(ceiling));
  }

  /// Whether it fits. A slicing that comes to the same as an earlier one is not planned again.
  bool try_out(const std::optional<Slicing>& slicing) {
    Program program = canonical_.copy();
    if (slicing) slice_program(program, *slicing, run_);
    std::vector<std::string> measures;
    for (const Saving& saving : program.savings) measures.push_back(saving.source);
    const auto [fits, is_new] = outcomes_.try_emplace(measures, false);
    if (!is_new) return fits->second;

    make_kernels(program, run_);
    ScheduleTable schedules = schedules_for(program.module, run_.targets());
    const std::optional<MemoryPlan> plan = plan_within_budget(program, schedules, run_, margin_);
    if (!plan) return false;
    const auto is_weight = [](const Saving& saving) { return saving.weight != Literal(); };
    if (!best_ || plan->cycles < best_->cycles)
      best_ = {slicing, plan->cycles, plan->savings.size() == program.savings.size(),
               slicing && slicing->ceiling && std::ranges::none_of(plan->savings, is_weight)};
    return fits->second = true;
  }

  /// It must not depend on the budget, so that the budget which an error names will work.
  std::optional<Slicing> leanest() const {
    const auto least_bytes = [&](Program program) {
      make_kernels(program, run_);
      ScheduleTable schedules = schedules_for(program.module, run_.targets());
      return leanest_bytes(program, schedules, run_);
    };
    Program sliced = canonical_.copy();
    if (!slice_program(sliced, leanest_slicing(), run_)) return std::nullopt;
    return least_bytes(std::move(sliced)) <= least_bytes(canonical_.copy()) ? std::optional(leanest_slicing())
                                                                            : std::nullopt;
  }

  const Program& canonical_;
  const PassRunner run_;
  const MemoryOptions& options_;
  const int64_t margin_;
  std::optional<Trial> best_;
  std::map<std::vector<std::string>, bool> outcomes_;
};

}  // namespace

std::optional<Slicing> choose_slicing(const Program& canonical, const PassRunner& run, int64_t margin) {
  const MemoryOptions& options = run.options().memory;
  const bool is_asked_for = options.slice == Switch::on || options.slice_memory;
  if (options.slice == Switch::off) {
    if (options.slice_memory) fail("--slice-memory has no effect with --slice off");
    return std::nullopt;
  }
  if (canonical.distribution.has_stages_to_cut(canonical.module)) {
    if (is_asked_for)
      fail("--slice and --slice-memory do not go with stages, which would have to cut through a loop");
    return std::nullopt;
  }
  return Search(canonical, run, margin).run();
}

}  // namespace kiln
