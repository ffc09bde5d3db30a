// The search starts from each combination of what may go to files: the weights, the variables, both or
// neither. It lowers the ceiling on live tensors until that fits, gives what is left of the budget back to
// the weights and variables that are dearest to move, and keeps the plan that adds the fewest cycles.

#include "kiln/compiler/budget/memory_plan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/scheduler/commit.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/transfer_cost.h"

namespace kiln {
namespace {

constexpr int64_t kib = 1 << 10, mib = 1 << 20;

/// With this many on their way, an IO worker is busy while a kernel reads the first.
constexpr int64_t slices_in_flight = 4;
/// Below this, a slice's system call and steps cost about as much as its bytes.
constexpr int64_t smallest_slice = 16 * kib;
/// One slice that a kernel is reading, and the next.
constexpr int64_t slices_in_use = 2;

constexpr TransferRoom overlapped(int64_t slice_bytes) {
  return {slices_in_flight * slice_bytes, slice_bytes};
}
constexpr TransferRoom one_at_a_time(int64_t slice_bytes) { return {0, slice_bytes}; }

/// The fastest first. Finer slices save room but take steps, so the last is not always the leanest.
constexpr std::array transfer_rooms{
    overlapped(4 * mib),      overlapped(mib),         overlapped(256 * kib),        overlapped(64 * kib),
    one_at_a_time(256 * kib), one_at_a_time(64 * kib), one_at_a_time(smallest_slice)};

/// Unless a worker limit is given, scratch gets this part of the budget before any weight does.
constexpr int64_t scratch_share = 16;

/// Of lowering the ceiling, and of giving room back. Each attempt plans the whole module.
constexpr int most_attempts = 6;

/// The least by which an attempt, counted from 1, lowers the ceiling. The steps double, so that
/// `most_attempts` of them cover the `range` from the peak down to the floor.
int64_t least_step(int64_t range, int attempt) { return (range << attempt) >> (most_attempts + 1); }

/// How much less to give back after an attempt, counted from 0, that was `excess` over. An excess that a
/// smaller gift has not cured comes from how the buffers are placed, so from the third attempt on this
/// doubles.
int64_t retreat(int64_t excess, int attempt) { return excess << std::max(attempt - 1, 0); }

bool mentions_memory(const Module& module) {
  bool found = false;
  for_each_node(module, [&](const Node& node) { found |= is_transfer(node.op()) || node.as<Checkpoint>(); });
  return found;
}

int64_t peak_of(const Module& module) {
  int64_t peak = 0;
  for (const Entry& entry : module.entries)
    peak = std::max(peak, peak_live_bytes(plan_as_written(entry.graph), planned_value));
  return peak;
}

std::vector<Plan> plan_entries(const Module& module, const std::vector<Role>& roles) {
  std::vector<Plan> plans(roles.size());
  for (size_t i = 0; i < roles.size(); ++i) plans[i] = plan_graph(module.entries[i].graph, roles[i].order);
  return plans;
}

void place_commits(std::span<Plan> plans, const std::vector<Role>& roles, bool has_budget) {
  for (size_t first = 0; first < plans.size(); first += 1 + roles[first].later_stages)
    if (!roles[first].may_fail_at_end)
      place_commit(plans.subspan(first, 1 + roles[first].later_stages), has_budget);
}

class Search {
 public:
  Search(const Program& kernels, ScheduleTable& schedules, const PassRunner& run, int64_t margin)
      : module_(kernels.module),
        roles_(kernels.distribution.roles()),
        of_slicing_(kernels.savings),
        run_(run),
        trial_(run.for_trials()),
        options_(run.options().memory),
        replicas_(run.options().distribution.replicas),
        meter_(schedules, roles_, replicas_, run.options().compress),
        limit_(options_.budget.value_or(unbounded) - margin),
        weight_copies_(weight_copies(run.options().compress)) {}

  /// Trials are neither verified nor shown, so the best is made again.
  MemoryPlan carry_out(const std::optional<Measures>& chosen) {
    const Measures measures = chosen ? *chosen : required_measures();
    workers_ = measures.workers;
    Ordered ordered = put_in_order(measures, run_);
    return apply(measures, ordered, run_);
  }

  std::optional<MemoryPlan> cheapest() {
    MemoryPlan required = try_out(required_measures());
    workers_ = options_.worker_limit.value_or(std::clamp<int64_t>(
        *options_.budget / scratch_share / required.footprint.each_worker, 1, most_workers));
    required.measures.workers = required.footprint.workers = workers_;
    if (excess_of(required) <= 0) return required;

    std::optional<MemoryPlan> best;
    for (const std::vector<Measures>& by_room : starting_points()) {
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
    for (const std::vector<Measures>& by_room : starting_points())
      for (Measures measures : by_room) {
        if (floor_for(measures) < ordered_for(measures).peak) measures.ceiling = floor_for(measures);
        MemoryPlan candidate = try_out(measures);
        const bool moves_nothing = candidate.savings.size() == of_slicing_.size();
        keep_if_leaner(std::move(candidate));
        if (moves_nothing) break;
      }
    keep_if_leaner(try_out(required_measures()));
    leanest->measures.are_leanest = true;
    return std::move(*leanest);
  }

 private:
  /// A module with some variables offloaded, in the order in which it will run.
  struct Ordered {
    Module module;
    Savings savings;
    int64_t peak = 0;
    std::map<bool, int64_t> floors;                                          // by `may_recompute`
    std::map<std::pair<int64_t, bool>, std::pair<Module, Savings>> reliefs;  // by the ceiling, and that
  };

  std::set<std::string> large_variables() const {
    std::set<std::string> names;
    for (const auto& [name, initial, whole] : module_.variables)
      if (initial.type().bytes().constant() >= options_.min_offload_size) names.insert(name);
    return names;
  }

  bool has_large_weights() const {
    bool found = false;
    for_each_node(module_, [&](const Node& node) {
      found |= node.as<Constant>() && node.result()->type().bytes().constant() >= options_.min_offload_size;
    });
    return found;
  }

  std::vector<TransferRoom> allowed_rooms() const {
    if (const auto given = options_.io_memory)
      return {{*given, std::max(*given / slices_in_flight, smallest_slice)}};
    return {transfer_rooms.begin(), transfer_rooms.end()};
  }

  Measures required_measures() { return starting_points().front().front(); }

  /// The lightest first. Those that differ only in their room for transfers are together, the largest first.
  std::vector<std::vector<Measures>> starting_points() {
    const auto choices = [&](Switch measure) {
      return measure == Switch::on      ? std::vector{true}
             : options_.allows(measure) ? std::vector{false, true}
                                        : std::vector{false};
    };
    const std::set<std::string> variables = large_variables();
    const bool must_relieve = options_.recompute == Switch::on || options_.offload_activations == Switch::on;
    std::vector<bool> recomputing = choices(options_.recompute);
    std::reverse(recomputing.begin(), recomputing.end());
    std::vector<std::vector<Measures>> points;
    for (const bool offloads : choices(variables.empty() ? Switch::off : options_.offload_variables))
      for (const bool streams : choices(has_large_weights() ? options_.offload_weights : Switch::off))
        for (const bool recomputes : recomputing) {
          Measures measures{.offloaded_variables = offloads ? variables : std::set<std::string>(),
                            .streams_weights = streams,
                            .may_recompute = recomputes};
          if (must_relieve) measures.ceiling = floor_for(measures);
          std::vector<Measures>& by_room = points.emplace_back();
          for (const TransferRoom room : allowed_rooms()) by_room.emplace_back(measures).room = room;
        }
    return points;
  }

  Ordered put_in_order(const Measures& measures, const PassRunner& run) const {
    Ordered ordered{clone(module_)};
    Module& module = ordered.module;
    run("offload_variables", module, [&] {
      offload_variables(module, measures.offloaded_variables, ordered.savings);
      return !ordered.savings.empty();
    });
    const std::vector<Plan> plans =
        timed(run.monitor(), "plan", [&] { return plan_entries(module, roles_); });
    for (const Plan& plan : plans)
      ordered.peak = std::max(ordered.peak, peak_live_bytes(plan, planned_value));
    run("follow_order", module, [&] {
      for (size_t i = 0; Entry& entry : module.entries) entry.graph = follow_order(entry.graph, plans[i++]);
      return true;
    });
    return ordered;
  }

  Ordered& ordered_for(const Measures& measures) {
    const auto [found, is_new] = ordered_.try_emplace(measures.offloaded_variables);
    if (is_new) found->second = put_in_order(measures, trial_);
    return found->second;
  }

  /// The pass rebuilds every graph, even where it has nothing to relieve.
  const std::pair<Module, Savings>& relieved(Ordered& ordered, const Measures& measures, int64_t ceiling,
                                             const PassRunner& run) const {
    const auto [found, is_new] = ordered.reliefs.try_emplace({ceiling, measures.may_recompute});
    if (!is_new) return found->second;
    auto& [module, savings] = found->second = {clone(ordered.module), ordered.savings};
    const Relief relief{.ceiling = ceiling,
                        .may_recompute = measures.may_recompute,
                        .may_spill = options_.allows(options_.offload_activations),
                        .smallest_spill = options_.min_offload_size,
                        .merges_buffers = options_.merge_remote_buffers};
    run("relieve_pressure", module, [&] {
      relieve_pressure(module, relief, savings);
      return true;
    });
    return found->second;
  }

  /// The lowest ceiling that can be kept to. Aiming lower would only add work.
  int64_t floor_for(const Measures& measures) {
    Ordered& ordered = ordered_for(measures);
    const auto [floor, is_new] = ordered.floors.try_emplace(measures.may_recompute);
    if (is_new)
      floor->second =
          std::min(ordered.peak, peak_of(relieved(ordered, measures, /*ceiling=*/0, trial_).first));
    return floor->second;
  }

  MemoryPlan apply(const Measures& measures, Ordered& ordered, const PassRunner& run) {
    const auto& [relieved_module, savings] = relieved(ordered, measures, measures.ceiling, run);
    MemoryPlan plan{.measures = measures, .module = clone(relieved_module), .savings = savings};
    Module& module = plan.module;
    // Transfers that were captured go to the IO tiles only if they ask to, unless others go there too.
    const bool spills_slices =
        std::ranges::count(of_slicing_, Saving::Kind::spilled_in_slices, &Saving::kind) > 0;
    std::vector<bool> takes_all(module.entries.size(), spills_slices || !plan.savings.empty());
    run("stream_weights", module, [&] {
      const Streaming streaming{options_.min_offload_size, measures.room.slice_bytes,
                                measures.resident_weights};
      for (size_t i = 0; measures.streams_weights && i < module.entries.size(); ++i) {
        stream_weights(module.entries[i].graph, streaming, plan.savings);
        takes_all[i] = spills_slices || !plan.savings.empty();
      }
      return measures.streams_weights;
    });
    run("place_tilesets", module, [&] {
      for (size_t i = 0; Entry& entry : module.entries)
        place_tilesets(entry.graph, {.has_io_tiles = options_.io_tiles > 0,
                                     .takes_all = takes_all[i++],
                                     .io_bytes = measures.room.io_bytes});
      return true;
    });
    const TimedPhase phase(run.monitor(), "plan");
    for (const Entry& entry : module.entries) plan.plans.push_back(plan_as_written(entry.graph));
    place_commits(plan.plans, roles_, options_.budget.has_value());
    if (options_.budget) plan.footprint = meter_.measure(module, plan.plans);
    plan.measures.workers = plan.footprint.workers = workers_;
    plan.savings = joined(of_slicing_, plan.savings);
    plan.cycles = cycles_of(plan.savings, measures);
    return plan;
  }

  MemoryPlan try_out(const Measures& measures) { return apply(measures, ordered_for(measures), trial_); }

  int64_t excess_of(const MemoryPlan& candidate) const { return candidate.footprint.total() - limit_; }

  double cycles_of(const Savings& savings, const Measures& measures) const {
    const bool overlaps = options_.io_tiles > 0 && measures.room.io_bytes > 0;
    double cycles = 0;
    for (const Saving& saving : savings) {
      const bool computes = saving.kind == Saving::Kind::recomputed || saving.kind == Saving::Kind::sliced;
      cycles += saving.cycles * (overlaps && !computes ? unhidden_share : 1);
    }
    return cycles;
  }

  /// Whether it would be too large even with nothing in its arena but what must be live at once.
  bool is_hopeless(const MemoryPlan& plan) {
    const int64_t room = plan.footprint.arena - excess_of(plan);
    return room <= 0 || room <= floor_for(plan.measures);
  }

  /// Placement and transfers in flight take more than what is live, so this takes a few attempts.
  std::optional<MemoryPlan> lower_ceiling(MemoryPlan candidate) {
    if (excess_of(candidate) <= 0) return candidate;
    Measures measures = candidate.measures;
    const int64_t floor = floor_for(measures), peak = std::min(measures.ceiling, ordered_for(measures).peak);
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

  const Module& module_;
  const std::vector<Role>& roles_;
  const Savings& of_slicing_;
  const PassRunner& run_;
  const PassRunner trial_;
  const MemoryOptions& options_;
  const int replicas_;
  FootprintMeter meter_;
  const int64_t limit_;
  const int weight_copies_;
  int workers_ = 1;
  std::map<std::set<std::string>, Ordered> ordered_;
};

void expect_look_ahead_used(LookAheadLimits limits, const std::vector<Role>& roles) {
  const auto looks_ahead = [](const Role& role) {
    return role.order.scheduler == Scheduler::look_ahead || role.order.scheduler == Scheduler::choose_best;
  };
  const LookAheadLimits usual;
  if ((limits.depth != usual.depth || limits.search_space != usual.search_space) &&
      std::ranges::none_of(roles, looks_ahead))
    fail("--look-ahead-depth and --look-ahead-search-space need the scheduler look-ahead or choose-best");
}

void expect_transfers_untuned(const MemoryOptions& given) {
  const MemoryOptions usual;
  if (given.min_offload_size != usual.min_offload_size || !given.merge_remote_buffers ||
      given.io_tiles > usual.io_tiles || given.io_memory)
    fail(
        "--min-offload-size, --merge-remote-buffers, --io-tiles and --io-memory need something to transfer; "
        "give --memory-budget, or turn an offload on");
}

}  // namespace

std::optional<MemoryPlan> plan_within_budget(const Program& kernels, ScheduleTable& schedules,
                                             const PassRunner& run, int64_t margin) try {
  return Search(kernels, schedules, run, margin).cheapest();
} catch (const NoBound&) {
  return std::nullopt;
}

MemoryPlan leanest_plan(const Program& kernels, ScheduleTable& schedules, const PassRunner& run) {
  return Search(kernels, schedules, run, 0).leanest();
}

MemoryPlan plan_memory(const Program& kernels, ScheduleTable& schedules, const PassRunner& run,
                       const std::optional<Measures>& measures) {
  const Module& module = kernels.module;
  const std::vector<Role>& roles = kernels.distribution.roles();
  const MemoryOptions& memory = run.options().memory;
  expect_look_ahead_used(memory.order.look_ahead, roles);
  const auto switches = {memory.recompute, memory.offload_weights, memory.offload_variables,
                         memory.offload_activations};
  if (memory.budget || std::ranges::count(switches, Switch::on) > 0 || mentions_memory(module))
    return Search(kernels, schedules, run, 0).carry_out(measures);
  expect_transfers_untuned(memory);
  const TimedPhase phase(run.monitor(), "plan");
  MemoryPlan plan{.module = clone(module), .savings = kernels.savings};
  plan.plans = plan_entries(plan.module, roles);
  place_commits(plan.plans, roles, /*has_budget=*/false);
  return plan;
}

}  // namespace kiln
