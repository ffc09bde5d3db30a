// The search starts from each combination of what may go to files: the weights, the variables, both or
// neither. It lowers the ceiling on live tensors until that fits, gives what is left of the budget back to
// the weights and variables that are dearest to move, and keeps the plan that adds the fewest cycles.

#include "kiln/compiler/memory_plan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/remote.h"
#include "kiln/ir/walk.h"
#include "kiln/scheduler/commit.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/transfer_cost.h"

namespace kiln {
namespace {

struct Window {
  int64_t io_bytes;  // that may be on their way at once
  int64_t slice_bytes;
};

/// The fastest first. Finer slices save room but take steps, so the last is not always the leanest.
constexpr auto windows = std::to_array<Window>({{16 << 20, 4 << 20},
                                                {4 << 20, 1 << 20},
                                                {1 << 20, 256 << 10},
                                                {256 << 10, 64 << 10},
                                                {0, 256 << 10},
                                                {0, 64 << 10},
                                                {0, 16 << 10}});

/// Unless a worker limit is given, scratch gets this part of the budget before any weight does.
constexpr int64_t scratch_share = 16;

constexpr int most_attempts = 6;

struct Measures {
  std::set<std::string> offloaded_variables;
  int64_t ceiling = unbounded;
  bool streams_weights = false;
  std::unordered_set<Literal> resident_weights;
  Window window = windows.front();
  bool may_recompute = true;  // Recomputing keeps operands live, and so can raise the floor.
};

struct Candidate {
  Measures measures;
  MemoryPlan plan;
};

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

void place_commits(std::span<Plan> plans, const std::vector<Role>& roles, bool has_budget) {
  for (size_t first = 0; first < plans.size(); first += 1 + roles[first].later_stages)
    if (!roles[first].may_fail_at_end)
      place_commit(plans.subspan(first, 1 + roles[first].later_stages), has_budget);
}

class Search {
 public:
  Search(const Module& module, const std::vector<Role>& roles, const CompileOptions& options,
         const std::vector<const Cpu*>& cpus, int64_t margin)
      : module_(module),
        roles_(roles),
        options_(options.memory),
        meter_(cpus, roles, options.distribution.replicas, options.compress),
        replicas_(options.distribution.replicas),
        room_(options_.budget.value_or(unbounded) - margin),
        weight_factor_(options.compress ? 2 : 1) {}

  MemoryPlan run() {
    Candidate required = apply(required_measures());
    if (!options_.budget) return std::move(required.plan);
    workers_ = options_.worker_limit.value_or(std::clamp<int64_t>(
        *options_.budget / scratch_share / required.plan.footprint.each_worker, 1, most_workers));
    required.plan.footprint.workers = workers_;
    if (excess_of(required) <= 0) return std::move(required.plan);

    std::optional<Candidate> best;
    for (const std::vector<Measures>& by_window : starting_points()) {
      double fewest = INFINITY;
      for (const Measures& start : by_window) {
        std::optional<Candidate> fitting = lower_ceiling(start);
        if (!fitting) continue;
        const bool is_relieved = fitting->measures.ceiling != start.ceiling;
        Candidate found = give_back(std::move(*fitting));
        const double cycles = cycles_of(found);
        if (!best || cycles < cycles_of(*best)) best = std::move(found);
        // A smaller window gains only by the room that it leaves for activations, and less with each step.
        if (!is_relieved || cycles >= std::exchange(fewest, cycles)) break;
      }
    }
    return best ? std::move(best->plan) : leanest();
  }

 private:
  /// A module with some variables offloaded, in the order in which it will run.
  struct Ordered {
    Module module;
    Savings savings;
    int64_t peak = 0;
    std::map<bool, int64_t> floors;  // by `may_recompute`
  };

  bool is_allowed(Switch measure) const {
    return measure == Switch::on || (measure == Switch::automatic && options_.budget);
  }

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

  std::vector<Window> allowed_windows() const {
    if (const auto given = options_.io_memory)
      return {{*given, std::max(*given / 4, windows.back().slice_bytes)}};
    return {windows.begin(), windows.end()};
  }

  Measures required_measures() { return starting_points().front().front(); }

  /// The lightest first. Those that differ only in their window are together, the largest first.
  std::vector<std::vector<Measures>> starting_points() {
    const auto choices = [&](Switch measure) {
      return measure == Switch::on ? std::vector{true}
             : is_allowed(measure) ? std::vector{false, true}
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
          std::vector<Measures>& by_window = points.emplace_back();
          for (const Window window : allowed_windows()) by_window.emplace_back(measures).window = window;
        }
    return points;
  }

  Ordered& ordered_for(const Measures& measures) {
    const auto [found, is_new] = ordered_.try_emplace(measures.offloaded_variables);
    Ordered& ordered = found->second;
    if (!is_new) return ordered;
    ordered.module = clone(module_);
    offload_variables(ordered.module, measures.offloaded_variables, ordered.savings);
    for (size_t i = 0; Entry& entry : ordered.module.entries) {
      const Plan plan = plan_graph(entry.graph, roles_[i++].order);
      ordered.peak = std::max(ordered.peak, peak_live_bytes(plan, planned_value));
      entry.graph = follow_order(entry.graph, plan);
    }
    return ordered;
  }

  Relief relief(const Measures& measures, int64_t ceiling) const {
    return {ceiling, measures.may_recompute, is_allowed(options_.offload_activations),
            options_.min_offload_size, options_.merge_remote_buffers};
  }

  /// The lowest ceiling that can be kept to. Aiming lower would only add work.
  int64_t floor_for(const Measures& measures) {
    Ordered& ordered = ordered_for(measures);
    const auto [floor, is_new] = ordered.floors.try_emplace(measures.may_recompute);
    if (is_new) {
      Module relieved = clone(ordered.module);
      Savings unused;
      relieve_pressure(relieved, relief(measures, 0), unused);
      floor->second = std::min(ordered.peak, peak_of(relieved));
    }
    return floor->second;
  }

  Candidate apply(const Measures& measures) {
    const Ordered& ordered = ordered_for(measures);
    MemoryPlan plan{.module = clone(ordered.module), .savings = ordered.savings};
    relieve_pressure(plan.module, relief(measures, measures.ceiling), plan.savings);
    const Streaming streaming{options_.min_offload_size, measures.window.slice_bytes,
                              measures.resident_weights};
    for (Entry& entry : plan.module.entries) {
      if (measures.streams_weights) stream_weights(entry.graph, streaming, plan.savings);
      // Transfers that were captured go to the IO tiles only if they ask to, unless others go there too.
      place_tilesets(entry.graph, {options_.io_tiles > 0, !plan.savings.empty(), measures.window.io_bytes});
      plan.plans.push_back(plan_as_written(entry.graph));
    }
    place_commits(plan.plans, roles_, options_.budget.has_value());
    if (options_.budget) plan.footprint = meter_.measure(plan.module, plan.plans);
    plan.footprint.workers = workers_;
    return {measures, std::move(plan)};
  }

  int64_t excess_of(const Candidate& candidate) const { return candidate.plan.footprint.total() - room_; }

  double cycles_of(const Candidate& candidate) const {
    const bool overlaps = options_.io_tiles > 0 && candidate.measures.window.io_bytes > 0;
    double cycles = 0;
    for (const Saving& saving : candidate.plan.savings)
      cycles += saving.cycles * (overlaps && saving.kind != Saving::Kind::recomputed ? unhidden_share : 1);
    return cycles;
  }

  /// Placement and transfers in flight take more than what is live, so this takes a few attempts.
  std::optional<Candidate> lower_ceiling(Measures measures) {
    Candidate candidate = apply(measures);
    if (excess_of(candidate) <= 0) return candidate;
    const int64_t floor = floor_for(measures), peak = std::min(measures.ceiling, ordered_for(measures).peak);
    if (floor == peak || excess_of(candidate) >= candidate.plan.footprint.arena - floor) return std::nullopt;
    measures.ceiling = peak;
    for (int attempt = 1; excess_of(candidate) > 0; ++attempt) {
      if (measures.ceiling == floor) return std::nullopt;
      const int64_t step = std::max(excess_of(candidate), ((peak - floor) << attempt) >> (most_attempts + 1));
      measures.ceiling = attempt > most_attempts ? floor : std::max(measures.ceiling - step, floor);
      candidate = apply(measures);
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
        merged.emplace_back(saving).bytes *= weight_factor_;
      else
        merged[position->second].cycles += saving.cycles;
    }
    std::ranges::stable_sort(merged, std::greater{}, [](const Saving& saving) {
      return saving.cycles / static_cast<double>(saving.bytes);
    });
    return merged;
  }

  Candidate give_back(Candidate fitting) {
    const Savings savings = returnable(fitting.plan.savings);
    // If all of them come back, so does the room that they passed through.
    int64_t spare =
        fitting.measures.window.io_bytes + 2 * fitting.measures.window.slice_bytes - excess_of(fitting);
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
      Candidate candidate = apply(measures);
      if (excess_of(candidate) <= 0) return candidate;
      spare = taken - (excess_of(candidate) << std::max(attempt - 1, 0));
    }
    return fitting;
  }

  MemoryPlan leanest() {
    workers_ = options_.worker_limit.value_or(1);
    std::optional<MemoryPlan> leanest;
    for (const std::vector<Measures>& by_window : starting_points())
      for (Measures measures : by_window) {
        if (floor_for(measures) < ordered_for(measures).peak) measures.ceiling = floor_for(measures);
        MemoryPlan plan = apply(measures).plan;
        const bool moves_nothing = plan.savings.empty();
        if (!leanest || plan.footprint.total() < leanest->footprint.total()) leanest = std::move(plan);
        if (moves_nothing) break;
      }
    if (MemoryPlan plain = apply(required_measures()).plan;
        plain.footprint.total() < leanest->footprint.total())
      leanest = std::move(plain);
    leanest->is_leanest = true;
    return std::move(*leanest);
  }

  const Module& module_;
  const std::vector<Role>& roles_;
  const MemoryOptions& options_;
  FootprintMeter meter_;
  const int replicas_;
  const int64_t room_;
  const int weight_factor_;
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

MemoryPlan plan_memory(const Module& module, const std::vector<Role>& roles, const CompileOptions& options,
                       const std::vector<const Cpu*>& cpus, int64_t margin) {
  const MemoryOptions& memory = options.memory;
  expect_look_ahead_used(memory.order.look_ahead, roles);
  const auto switches = {memory.recompute, memory.offload_weights, memory.offload_variables,
                         memory.offload_activations};
  if (memory.budget || std::ranges::count(switches, Switch::on) > 0 || mentions_memory(module))
    return Search(module, roles, options, cpus, margin).run();
  expect_transfers_untuned(memory);
  MemoryPlan plan{.module = clone(module)};
  for (const Entry& entry : plan.module.entries)
    plan.plans.push_back(plan_graph(entry.graph, roles[plan.plans.size()].order));
  place_commits(plan.plans, roles, /*has_budget=*/false);
  return plan;
}

}  // namespace kiln
