#include "kiln/compiler/distribution/distribution.h"

#include <algorithm>

#include "kiln/exec_format/container.h"
#include "kiln/exec_format/route.h"
#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/replicas.h"
#include "kiln/ir/primitives/streams.h"
#include "kiln/ir/slices/independence.h"
#include "kiln/passes/bodies.h"
#include "kiln/passes/passes.h"
#include "kiln/scheduler/late_sizes.h"
#include "kiln/scheduler/plan.h"
#include "kiln/support/dimension_names.h"

namespace kiln {
namespace {

static_assert(most_stages == exec_format::most_stages);

/// Room for a stage to run ahead while its neighbour is held up, as happens often on a shared machine.
constexpr int roomy_fifo_depth = 6;

exec_format::Timetable timetable_of(const DistributionOptions& options, int stages) {
  return {static_cast<fb::Schedule>(options.schedule), stages, options.batch_serialization};
}

bool has_marks(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), [](const Node* node) { return node->as<StageCopy>(); });
}

bool mentions_replicas(const Module& module) {
  return std::ranges::any_of(module.entries, [](const Entry& entry) {
    return std::ranges::count(all_symbols(entry.graph), replica_count_symbol()) > 0;
  });
}

void expect_groups_divide(const Module& module, int replicas) {
  for_each_node(module, [&](const Node& node) {
    const auto* exchange = node.as<Exchange>();
    if (exchange && (!exchange->group_size.is_constant() ||
                     replicas % (exchange->group_size * exchange->group_stride).constant() != 0))
      fail("{}: groups of {} replicas, {} apart, do not divide --replicas {}", node.source(),
           exchange->group_size, exchange->group_stride, replicas);
  });
}

void expect_parts_fit(const Module& module, int replicas) {
  for (const auto& [name, initial, whole] : module.variables)
    if (whole && ceil_div(product(*whole), replicas) != initial.type().elements())
      fail("variable '{}' is not partitioned over --replicas {}", name, replicas);
}

/// Gives the module its number of replicas. A single one needs no collectives.
bool bind_replicas(Module& module, int replicas) {
  bool changed = mentions_replicas(module);
  if (changed) module = clone(module, {{*replica_count_symbol().symbol_name(), replicas}});
  expect_groups_divide(module, replicas);
  expect_parts_fit(module, replicas);
  for (Entry& entry : module.entries)
    changed |= replicas == 1 && apply_throughout(entry.graph, drop_collectives);
  return changed;
}

bool drop_every_stage_mark(Module& module) {
  bool changed = false;
  for (Entry& entry : module.entries) changed |= drop_stage_marks(entry.graph);
  return changed;
}

void expect_no_marks_in_bodies(const Module& module) {
  const auto expect_no_mark = [](const Node& node) {
    if (node.as<StageCopy>())
      fail("{}: a stage cannot start inside a call, a branch or a loop", node.source());
  };
  for (const Entry& entry : module.entries)
    for (const Node* node : entry.graph.nodes())
      for (const Body& body : bodies_of(node->op())) for_each_node(*body, expect_no_mark);
}

bool has_late_outputs(const Graph& graph) {
  const LateSizes late(graph);
  return std::ranges::any_of(graph.outputs(), [&](const Value* output) {
    return std::ranges::any_of(output->shape(), [&](Dim size) { return late.is_late(size); });
  });
}

/// Users know dimensions by the model's names, so the proof is for calls in which all axes of one name are
/// equal.
int batch_symbol_of(const Graph& entry) try {
  const Shape symbols = input_symbols(entry);
  const auto name_of = [](Dim symbol) { return std::string(declared_name(*symbol.symbol_name())); };
  std::map<std::string, Dim> namesakes;
  for (const Dim symbol : symbols)
    if (const Dim first = *std::ranges::find(symbols, name_of(symbol), name_of); first != symbol)
      namesakes.emplace(*symbol.symbol_name(), first);
  const auto batch =
      namesakes.empty() ? independent_dimension(entry) : independent_dimension(clone(entry, namesakes));
  return batch ? static_cast<int>(std::ranges::find(symbols, *batch) - symbols.begin()) : -1;
} catch (const Error&) {
  return -1;  // The model takes no such call.
}

std::optional<TrainingLoss> training_of(const Graph& graph) {
  for (const Node* node : graph.nodes())
    if (const auto* loss = node->as<TrainingLoss>()) return *loss;
  return std::nullopt;
}

}  // namespace

Distribution::Distribution(Module& module, const PassRunner& run, bool spills_stashes)
    : options_(run.options().distribution),
      order_(run.options().memory.order),
      has_budget_(run.options().memory.budget.has_value()),
      smallest_spilled_stash_(spills_stashes ? std::optional(run.options().memory.min_offload_size)
                                             : std::nullopt) {
  run("bind_replicas", module, [&] { return bind_replicas(module, options_.replicas); });
  if (options_.stages == 1) run("drop_stage_marks", module, [&] { return drop_every_stage_mark(module); });
  expect_no_marks_in_bodies(module);
  const std::vector<bool> is_independent = options_.replicas > 1
                                               ? check_replicas_agree(module, options_.replicas)
                                               : std::vector<bool>(module.entries.size());
  for (const Entry& entry : module.entries)
    entry_points_.push_back({training_of(entry.graph), is_independent[entry_points_.size()]});
}

void Distribution::find_batch_dimensions(const Module& module) {
  for (size_t i = 0; i < entry_points_.size(); ++i)
    entry_points_[i].batch_symbol = batch_symbol_of(module.entries[i].graph);
}

bool Distribution::has_stages_to_cut(const Module& module) const {
  return std::ranges::any_of(entry_points_, [](const EntryPoint& each) { return !each.training; }) &&
         (options_.stages > 1 ||
          std::ranges::any_of(module.entries, [](const Entry& entry) { return has_marks(entry.graph); }));
}

bool Distribution::has_stashes() const {
  return std::ranges::any_of(entry_points_,
                             [](const EntryPoint& each) { return each.training && each.pipeline; });
}

StageOptions Distribution::options_of(int stage) const {
  StageOptions options = options_.per_stage.contains(stage) ? options_.per_stage.at(stage) : StageOptions();
  // Batches are serialised so that one device keeps a stage's weights in its cache.
  const bool shares_device =
      options_.schedule == PipelineSchedule::sequential && options_.batch_serialization > 1;
  options.device = options.device.value_or(shares_device ? 0 : stage);
  return options;
}

StageOptions Distribution::options_of(const Pipeline& pipeline, int stage) const {
  if (pipeline.training) return options_of(std::min(stage, mirror_stage(stage, pipeline.count())));
  StageOptions options = options_of(stage);
  if (!options.fifo_depth && !has_budget_ && options_.schedule == PipelineSchedule::grouped)
    options.fifo_depth = roomy_fifo_depth;
  return options;
}

bool Distribution::overlaps() const {
  return options_.schedule != PipelineSchedule::sequential || options_.batch_serialization > 1;
}

void Distribution::expect_stage_count(int marked) const {
  if (options_.stages && marked != options_.stages)
    fail("the model marks {} stages, so --stages can be that or 1, but not {}", marked, *options_.stages);
}

Staging Distribution::stage(const Graph& graph) const {
  if (!has_marks(graph))
    return options_.stages > 1 ? stage_by_cost(plan_graph(graph).order, *options_.stages) : Staging();
  const Order order = post_order(graph);
  const Staging staging = stage_by_marks(graph, order);
  check_ties(order, staging, overlaps());
  expect_stage_count(staging.count);
  return staging;
}

Staging Distribution::stage(const Graph& graph, const TrainingLoss& training) const {
  const bool is_marked = has_marks(graph);
  if (!is_marked && options_.stages.value_or(1) == 1) return {};
  Recomputation mode = options_.recomputation;
  if (mode == Recomputation::automatic)
    mode = options_.schedule == PipelineSchedule::sequential ? Recomputation::interleaved
                                                             : Recomputation::then_backpropagate;
  Staging staging = stage_training(graph, {is_marked ? std::nullopt : options_.stages, mode, overlaps(),
                                           [&](int stage) { return *options_of(stage).device; }});
  const int forward = (staging.count + 1) / 2;
  if (is_marked) expect_stage_count(forward);
  if (forward == 1) return staging;
  if (staging.count > most_stages) fail("a training pipeline can have at most {} stages", most_stages / 2);
  expect_round_fits(training.accumulate, forward);
  if (smallest_spilled_stash_)
    staging.spills = [timetable = timetable_of(options_, staging.count), smallest = *smallest_spilled_stash_](
                         const Value& value, int from, int to) {
      const Dim bytes = value.type().bytes();
      const bool spills =
          to == mirror_stage(from, timetable.stages) && bytes.is_constant() && bytes.constant() >= smallest;
      return spills ? std::optional(timetable.depth(from, to)) : std::nullopt;
    };
  return staging;
}

/// A round must fill the pipeline a whole number of times.
void Distribution::expect_round_fits(int64_t accumulate, int stages) const {
  const PipelineSchedule schedule = options_.schedule;
  const int64_t unit =
      int64_t{options_.batch_serialization} * (schedule == PipelineSchedule::grouped       ? 2 * stages
                                               : schedule == PipelineSchedule::interleaved ? stages
                                                                                           : 1);
  if (accumulate % unit == 0) return;
  const int64_t below = accumulate / unit * unit;
  fail(
      "the {} schedule with {} stages{} needs an accumulation count that is a multiple of {}, not {}; {}{} "
      "would do",
      schedule_names[static_cast<size_t>(schedule)], stages,
      options_.batch_serialization > 1 ? fmt::format(" and batches of {}", options_.batch_serialization) : "",
      unit, accumulate, below > 0 ? fmt::format("{} or ", below) : "", below + unit);
}

bool Distribution::replace_by_stages(Module& module, bool of_training) {
  bool changed = false;
  std::vector<Entry> entries;
  auto next = module.entries.begin();
  for (auto& [training, is_independent, pipeline, batch_symbol] : entry_points_) {
    const Staging staging = training.has_value() != of_training ? Staging()
                            : training                          ? stage(next->graph, *training)
                                                                : stage(next->graph);
    if (staging.count == 1) {
      for (int i = 0; i < (pipeline ? pipeline->count() : 1); ++i) entries.push_back(std::move(*next++));
      if (training.has_value() == of_training) changed |= drop_stage_marks(entries.back().graph);
      continue;
    }
    changed = true;
    Stages stages = split_stages(*next, staging);
    pipeline =
        std::make_shared<Pipeline>(Pipeline{std::move(*next++), stages.inputs, stages.outputs, training});
    for (Entry& entry : stages.entries) {
      if (training) drop_checkpoints(entry.graph);
      remove_dead_code(entry.graph);
      entries.push_back(std::move(entry));
    }
  }
  module.entries = std::move(entries);
  return changed;
}

void Distribution::split_training(Module& module, const PassRunner& run) {
  run("split_training", module, [&] { return replace_by_stages(module, /*of_training=*/true); });
}

void Distribution::split(Module& module, const PassRunner& run) {
  run("split_stages", module, [&] { return replace_by_stages(module, /*of_training=*/false); });
  int most = 1;
  for (const auto& [training, is_independent, pipeline, batch_symbol] : entry_points_) {
    const std::span<const Entry> rest = std::span(module.entries).subspan(roles_.size());
    if (pipeline) {
      most = std::max(most, pipeline->count() / (training ? 2 : 1));
      add_roles(*pipeline, rest.first(pipeline->count()));
      continue;
    }
    const int copies = options_.replicas == 1 ? 1 : options_.replicas + 1;
    roles_.push_back(
        {order_, 0, Ints(rest[0].input_names.size(), 1), Ints(rest[0].output_names.size(), copies)});
    roles_.back().may_fail_at_end = has_late_outputs(rest[0].graph);
  }
  expect_options_used(most);
  run("merge_transfers", module);
}

void Distribution::expect_options_used(int most) const {
  if (options_.stages > most)
    fail("the model can be cut into at most {} stages, not {}", most, *options_.stages);
  if (most == 1 && (options_.schedule != PipelineSchedule::grouped || options_.batch_serialization > 1 ||
                    !options_.per_stage.empty()))
    fail("--schedule, --batch-serialization and --stage-option need a pipeline; give --stages, or mark some");
  if (options_.recomputation != Recomputation::off && !has_stashes())
    fail("--recomputation-mode needs a training pipeline; for any other program, there is --recompute");
  if (!options_.per_stage.empty() && options_.per_stage.rbegin()->first >= most)
    fail("--stage-option names stage {}, but the last is {}", options_.per_stage.rbegin()->first, most - 1);
  if (most == 1 && options_.replicas == 1 && options_.selection_order != SelectionOrder::automatic)
    fail("--selection-order needs several stages or replicas");
  if (most == 1 && options_.replicas == 1 && options_.merge_limit != DistributionOptions().merge_limit)
    fail("--merge-limit needs several stages or replicas");
}

void Distribution::add_roles(const Pipeline& pipeline, std::span<const Entry> stages) {
  const int count = static_cast<int>(stages.size());
  const exec_format::Timetable timetable = timetable_of(options_, count);
  const auto copies_of = [&](uint32_t wire, int producer) {
    const bool is_output = std::ranges::count(pipeline.outputs, wire) > 0;
    int consumer = count - 1;
    while (!is_output && consumer > producer && std::ranges::count(pipeline.inputs[consumer], wire) == 0)
      --consumer;
    const int64_t depth = std::max<int64_t>(timetable.depth(producer, consumer),
                                            options_of(pipeline, producer).fifo_depth.value_or(0));
    return depth * options_.replicas + (is_output ? 1 : 0);
  };
  const bool may_fail_at_end = has_late_outputs(pipeline.whole.graph);
  uint32_t wire = 0;
  for (int stage = 0; stage < count; ++stage) {
    const StageOptions options = options_of(pipeline, stage);
    Role& role = roles_.emplace_back(
        Role{{options.scheduler.value_or(order_.scheduler), order_.look_ahead}, *options.device});
    role.journals = std::max<int64_t>(timetable.depth(stage, count - 1), options.fifo_depth.value_or(0));
    role.later_stages = count - 1 - stage;
    role.may_fail_at_end = may_fail_at_end;
    // A later stage's inputs are counted where they come from.
    for (size_t i = 0; i < stages[stage].input_names.size(); ++i)
      role.input_copies.push_back(stage == 0 ? copies_of(wire++, 0) : 0);
    for (size_t i = 0; i < stages[stage].output_names.size(); ++i)
      role.output_copies.push_back(copies_of(wire++, stage));
  }
}

}  // namespace kiln
