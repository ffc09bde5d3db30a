// The search starts from each combination of what may go to files: the weights, the variables, both or
// neither. It lowers the ceiling on live tensors until that fits, gives what is left of the budget back to
// the weights and variables that are dearest to move, and keeps the plan that adds the fewest cycles.

#include "kiln/compiler/budget/plan_search.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace kiln {
namespace {

/// One slice that a kernel is reading, and the next.
constexpr int64_t slices_in_use = 2;

/// Unless a worker limit is given, scratch gets this part of the budget before any weight does.
constexpr int64_t scratch_share = 16;

/// Of lowering the ceiling, and of giving room back. Each attempt plans the whole module.
constexpr int most_attempts = 6;

/// The least by which an attempt, counted from 1, lowers the ceiling. The steps double, so that
/// `most_attempts` of them cover the `range` from the peak down to the floor.
int64_t least_step(int64_t range, int attempt) { return (range << attempt) >> (most_attempts + 1); }

/// How much less to give back after an attempt, counted from 0, that was `excess` over. An excess that
/// giving back less has not cured comes from how the buffers are placed, so from the third attempt on this
/// doubles.
int64_t retreat(int64_t excess, int attempt) { return excess << std::max(attempt - 1, 0); }

class PlanSearch {
 public:
  PlanSearch(const Program& kernels, ScheduleTable& schedules, const PassRunner& run, int64_t margin)
      : planner_(kernels, schedules, run),
        options_(run.options().memory),
        savings_of_slicing_(kernels.savings.size()),
        replicas_(run.options().distribution.replicas),
        limit_(options_.budget.value_or(unbounded) - margin),
        weight_copies_(weight_copies(run.options().compress)) {}

  std::optional<MemoryPlan> cheapest() {
    MemoryPlan required = try_out(planner_.required_measures());
    workers_ = options_.worker_limit.value_or(std::clamp<int64_t>(
        *options_.budget / scratch_share / required.footprint.each_worker, 1, most_workers));
    required.measures.workers = required.footprint.workers = workers_;
    if (excess_of(required) <= 0) return required;

    std::optional<MemoryPlan> best;
    for (const std::vector<Measures>& by_room : planner_.starting_points()) {
      // What needed no relief would be found again.
      const Measures& first = by_room.front();
      if (best && best->measures.ceiling == first.ceiling && first.ceiling == unbounded &&
          !first.may_recompute && best->measures.streams_weights == first.streams_weights &&
          first.offloaded_variables.empty())
        continue;
      double fewest = INFINITY;
      for (const Measures& start : by_room) {
        MemoryPlan plan = try_out(start);
        // A smaller room saves only a part of the arena.
        if (excess_of(plan) > 0 && is_hopeless(plan)) break;
        std::optional<MemoryPlan> fitting = lower_ceiling(std::move(plan));
        if (!fitting) continue;
        const bool is_relieved = fitting->measures.ceiling != start.ceiling;
        MemoryPlan found = give_back(std::move(*fitting));
        const double cycles = found.cycles;
        if (!best || cycles < best->cycles) best = std::move(found);
        // A smaller room gains only by what it leaves for activations, and less with each step.
        if (!is_relieved || cycles >= std::exchange(fewest, cycles)) break;
      }
    }
    return best;
  }

  /// The measures that come closest, when none fit.
  MemoryPlan leanest() {
    workers_ = options_.worker_limit.value_or(1);
    std::optional<MemoryPlan> leanest;
    const auto keep_if_leaner = [&](MemoryPlan candidate) {
      if (!leanest || excess_of(candidate) < excess_of(*leanest)) leanest = std::move(candidate);
    };
    for (const std::vector<Measures>& by_room : planner_.starting_points())
      for (Measures measures : by_room) {
        if (planner_.floor_for(measures) < planner_.peak_for(measures))
          measures.ceiling = planner_.floor_for(measures);
        MemoryPlan candidate = try_out(measures);
        const bool moves_nothing = candidate.savings.size() == savings_of_slicing_;
        keep_if_leaner(std::move(candidate));
        if (moves_nothing) break;
      }
    keep_if_leaner(try_out(planner_.required_measures()));
    leanest->measures.are_leanest = true;
    return std::move(*leanest);
  }

 private:
  MemoryPlan try_out(Measures measures) {
    measures.workers = workers_;
    return planner_.try_out(measures);
  }

  int64_t excess_of(const MemoryPlan& candidate) const { return candidate.footprint.total() - limit_; }

  /// Whether it would be too large even with nothing in its arena but what must be live at once.
  bool is_hopeless(const MemoryPlan& plan) {
    const int64_t room = plan.footprint.arena - excess_of(plan);
    return room <= 0 || room <= planner_.floor_for(plan.measures);
  }

  /// Placement and transfers in flight take more than what is live, so this takes a few attempts.
  std::optional<MemoryPlan> lower_ceiling(MemoryPlan candidate) {
    if (excess_of(candidate) <= 0) return candidate;
    Measures measures = candidate.measures;
    const int64_t floor = planner_.floor_for(measures),
                  peak = std::min(measures.ceiling, planner_.peak_for(measures));
    if (floor == peak) return std::nullopt;
    measures.ceiling = peak;
    for (int attempt = 1; excess_of(candidate) > 0; ++attempt) {
      if (measures.ceiling == floor) return std::nullopt;
      const int64_t step = std::max(excess_of(candidate), least_step(peak - floor, attempt));
      measures.ceiling = attempt > most_attempts ? floor : std::max(measures.ceiling - step, floor);
      candidate = try_out(measures);
    }
    return candidate;
  }

  /// One for each weight or variable that need not have left memory, the dearest for its size first.
  Savings returnable(const Savings& savings) const {
    Savings merged;
    std::unordered_map<Literal, size_t> positions;
    for (const Saving& saving : savings) {
      if (saving.kind == Saving::Kind::variable && options_.offload_variables != Switch::on)
        merged.emplace_back(saving).bytes *= replicas_;
      if (saving.weight == Literal() || options_.offload_weights == Switch::on) continue;
      const auto [position, is_new] = positions.try_emplace(saving.weight, merged.size());
      if (is_new)
        merged.emplace_back(saving).bytes *= weight_copies_;
      else
        merged[position->second].cycles += saving.cycles;
    }
    std::ranges::stable_sort(merged, std::greater{}, [](const Saving& saving) {
      return saving.cycles / static_cast<double>(saving.bytes);
    });
    return merged;
  }

  MemoryPlan give_back(MemoryPlan fitting) {
    const Savings savings = returnable(fitting.savings);
    // If all of them come back, so does the room that they passed through.
    int64_t spare = fitting.measures.room.io_bytes + slices_in_use * fitting.measures.room.slice_bytes -
                    excess_of(fitting);
    for (int attempt = 0; attempt < most_attempts; ++attempt) {
      Measures measures = fitting.measures;
      int64_t taken = 0;
      for (const Saving& saving : savings) {
        if (taken + saving.bytes > spare) continue;
        taken += saving.bytes;
        if (saving.kind == Saving::Kind::variable)
          measures.offloaded_variables.erase(saving.source);
        else
          measures.resident_weights.insert(saving.weight);
      }
      if (taken == 0) break;
      MemoryPlan candidate = try_out(measures);
      if (excess_of(candidate) <= 0) return candidate;
      spare = taken - retreat(excess_of(candidate), attempt);
    }
    return fitting;
  }

  MemoryPlanner planner_;
  const MemoryOptions& options_;
  const size_t savings_of_slicing_;
  const int replicas_;
  const int64_t limit_;
  const int weight_copies_;
  int workers_ = 1;
};

}  // namespace

std::optional<MemoryPlan> plan_within_budget(const Program& kernels, ScheduleTable& schedules,
                                             const PassRunner& run, int64_t margin) try {
  return PlanSearch(kernels, schedules, run, margin).cheapest();
} catch (const NoBound&) {
  return std::nullopt;
}

MemoryPlan leanest_plan(const Program& kernels, ScheduleTable& schedules, const PassRunner& run) {
  return PlanSearch(kernels, schedules, run, 0).leanest();
}

}  // namespace kiln
