#include "kiln/compiler/budget/memory_plan.h"

#include <algorithm>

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

constexpr TransferRoom overlapped(int64_t slice_bytes) {
  return {slices_in_flight * slice_bytes, slice_bytes};
}
constexpr TransferRoom one_at_a_time(int64_t slice_bytes) { return {0, slice_bytes}; }

/// The fastest first. Finer slices save room but take steps, so the last is not always the leanest.
constexpr std::array transfer_rooms{
    overlapped(4 * mib),      overlapped(mib),         overlapped(256 * kib),        overlapped(64 * kib),
    one_at_a_time(256 * kib), one_at_a_time(64 * kib), one_at_a_time(smallest_slice)};

bool has_transfers(const Module& module) {
  return has_node(module, [](const Node& node) { return is_transfer(node.op()); });
}

bool has_checkpoints(const Module& module) {
  return has_node(module, [](const Node& node) { return node.as<Checkpoint>() != nullptr; });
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

std::set<std::string> large_variables(const Module& module, const MemoryOptions& options) {
  std::set<std::string> names;
  for (const auto& [name, initial, whole] : module.variables)
    if (initial.type().bytes().constant() >= options.min_offload_size) names.insert(name);
  return names;
}

bool has_large_weights(const Module& module, const MemoryOptions& options) {
  bool found = false;
  for_each_node(module, [&](const Node& node) {
    found |= node.as<Constant>() && node.result()->type().bytes().constant() >= options.min_offload_size;
  });
  return found;
}

std::vector<TransferRoom> allowed_rooms(const MemoryOptions& options) {
  if (const auto given = options.io_memory)
    return {{*given, std::max(*given / slices_in_flight, smallest_slice)}};
  return {transfer_rooms.begin(), transfer_rooms.end()};
}

double cycles_of(const Savings& savings, const Measures& measures, const MemoryOptions& options) {
  const bool overlaps = options.io_tiles > 0 && measures.room.io_bytes > 0;
  double cycles = 0;
  for (const Saving& saving : savings) {
    const bool computes = saving.kind == Saving::Kind::recomputed || saving.kind == Saving::Kind::sliced;
    cycles += saving.cycles * (overlaps && !computes ? unhidden_share : 1);
  }
  return cycles;
}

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

MemoryPlanner::MemoryPlanner(const Program& kernels, ScheduleTable& schedules, const PassRunner& run)
    : module_(kernels.module),
      roles_(kernels.distribution.roles()),
      of_slicing_(kernels.savings),
      run_(run),
      trial_(run.for_trials()),
      options_(run.options().memory),
      meter_(schedules, roles_, run.options().distribution.replicas, run.options().compress) {}

std::vector<std::vector<Measures>> MemoryPlanner::starting_points() {
  const auto choices = [&](Switch measure) {
    return measure == Switch::on      ? std::vector{true}
           : options_.allows(measure) ? std::vector{false, true}
                                      : std::vector{false};
  };
  const std::set<std::string> variables = large_variables(module_, options_);
  const bool must_relieve = options_.recompute == Switch::on || options_.offload_activations == Switch::on;
  std::vector<bool> recomputing = choices(options_.recompute);
  std::reverse(recomputing.begin(), recomputing.end());
  std::vector<std::vector<Measures>> points;
  for (const bool offloads : choices(variables.empty() ? Switch::off : options_.offload_variables))
    for (const bool streams :
         choices(has_large_weights(module_, options_) ? options_.offload_weights : Switch::off))
      for (const bool recomputes : recomputing) {
        Measures measures{.offloaded_variables = offloads ? variables : std::set<std::string>(),
                          .streams_weights = streams,
                          .may_recompute = recomputes};
        if (must_relieve) measures.ceiling = floor_for(measures);
        std::vector<Measures>& by_room = points.emplace_back();
        for (const TransferRoom room : allowed_rooms(options_)) by_room.emplace_back(measures).room = room;
      }
  return points;
}

MemoryPlanner::Ordered MemoryPlanner::put_in_order(const Measures& measures, const PassRunner& run) const {
  Ordered ordered{clone(module_)};
  Module& module = ordered.module;
  run("offload_variables", module, [&] {
    offload_variables(module, measures.offloaded_variables, ordered.savings);
    return !ordered.savings.empty();
  });
  const std::vector<Plan> plans = timed(run.monitor(), "plan", [&] { return plan_entries(module, roles_); });
  for (const Plan& plan : plans) ordered.peak = std::max(ordered.peak, peak_live_bytes(plan, planned_value));
  run("follow_order", module, [&] {
    for (size_t i = 0; Entry& entry : module.entries) entry.graph = follow_order(entry.graph, plans[i++]);
    return true;
  });
  return ordered;
}

MemoryPlanner::Ordered& MemoryPlanner::ordered_for(const Measures& measures) {
  const auto [found, is_new] = ordered_.try_emplace(measures.offloaded_variables);
  if (is_new) found->second = put_in_order(measures, trial_);
  return found->second;
}

/// The pass rebuilds every graph, even where it has nothing to relieve.
const std::pair<Module, Savings>& MemoryPlanner::relieved(Ordered& ordered, const Measures& measures,
                                                          int64_t ceiling, const PassRunner& run) const {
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

int64_t MemoryPlanner::floor_for(const Measures& measures) {
  Ordered& ordered = ordered_for(measures);
  const auto [floor, is_new] = ordered.floors.try_emplace(measures.may_recompute);
  if (is_new)
    floor->second = std::min(ordered.peak, peak_of(relieved(ordered, measures, /*ceiling=*/0, trial_).first));
  return floor->second;
}

MemoryPlan MemoryPlanner::apply(const Measures& measures, Ordered& ordered, const PassRunner& run) {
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
  plan.footprint.workers = measures.workers;
  plan.savings = joined(of_slicing_, plan.savings);
  plan.cycles = cycles_of(plan.savings, measures, options_);
  return plan;
}

MemoryPlan MemoryPlanner::carry_out(const Measures& measures) {
  Ordered ordered = put_in_order(measures, run_);
  return apply(measures, ordered, run_);
}

MemoryPlan plan_memory(const Program& kernels, ScheduleTable& schedules, const PassRunner& run,
                       const std::optional<Measures>& measures) {
  const Module& module = kernels.module;
  const std::vector<Role>& roles = kernels.distribution.roles();
  const MemoryOptions& memory = run.options().memory;
  expect_look_ahead_used(memory.order.look_ahead, roles);
  const auto offloads = {memory.offload_weights, memory.offload_variables, memory.offload_activations};
  const bool may_transfer =
      memory.budget || std::ranges::count(offloads, Switch::on) > 0 || has_transfers(module);
  if (!may_transfer) expect_transfers_untuned(memory);
  if (may_transfer || memory.recompute == Switch::on || has_checkpoints(module)) {
    MemoryPlanner planner(kernels, schedules, run);
    return planner.carry_out(measures ? *measures : planner.required_measures());
  }
  const TimedPhase phase(run.monitor(), "plan");
  MemoryPlan plan{.module = clone(module), .savings = kernels.savings};
  plan.plans = plan_entries(plan.module, roles);
  place_commits(plan.plans, roles, /*has_budget=*/false);
  return plan;
}

}  // namespace kiln
