#include "kiln/compiler/options/distribution.h"

#include "kiln/compiler/options/kinds.h"
#include "kiln/exec_format/container.h"
#include "kiln/support/concat.h"
#include "kiln/support/spelling.h"

namespace kiln {
namespace {

using exec_format::deepest_queue;

constexpr auto recomputation_names = std::to_array<std::string_view>(
    {"off", "auto", "recompute-then-backpropagate", "recompute-and-backpropagate-interleaved"});
constexpr auto selection_names = std::to_array<std::string_view>({"auto", "zigzag", "snake", "hoof"});

Option scheduler_option(std::optional<Scheduler>& scheduler) {
  return {.name = "scheduler",
          .kind = Option::Kind::single,
          .set =
              [&scheduler](const std::string& text) {
                choice_option("", scheduler.emplace(), scheduler_names, "").set(text);
              },
          .get =
              [&scheduler] {
                return std::string(scheduler ? scheduler_names[static_cast<size_t>(*scheduler)] : "");
              }};
}

OptionTable option_table(StageOptions& options) {
  auto& [device, threads, fifo_depth, scheduler] = options;
  return {count_option("device", device, {0, most_stages - 1}, ""),
          count_option("threads", threads, {1, 1024}, ""),
          count_option("fifo-depth", fifo_depth, {1, deepest_queue}, ""), scheduler_option(scheduler)};
}

void set_stage_option(std::map<int, StageOptions>& stages, const std::string& text) {
  const auto [key, value] = split_assignment(text);
  const size_t dot = key.find('.');
  if (dot == std::string::npos) fail("expected STAGE.NAME=VALUE, got '{}'", text);
  int stage = 0;
  count_option("", stage, {0, most_stages - 1}, "").set(key.substr(0, dot));
  std::string name = key.substr(dot + 1);
  std::ranges::replace(name, '_', '-');
  const OptionTable table = option_table(stages[stage]);
  std::vector<std::string> names;
  for (const Option& option : table) {
    if (option.name == name) return option.set(value);
    names.push_back(option.name);
  }
  fail("{}", unknown_name("stage option", name, names));
}

Option stage_option(std::map<int, StageOptions>& stages) {
  const auto get = [&stages] {
    std::vector<std::string> texts;
    for (auto& [stage, options] : stages)
      for (const Option& option : option_table(options))
        if (const auto value = std::get<std::string>(option.get()); !value.empty())
          texts.push_back(fmt::format("{}.{}={}", stage, option.name, value));
    return texts;
  };
  StageOptions any_stage;
  return {.name = "stage-option",
          .kind = Option::Kind::by_name,
          .value_name = "STAGE.NAME=VALUE",
          .help = "Set one of a stage's own options: " +
                  comma_separated(option_table(any_stage), std::mem_fn(&Option::name)),
          .set = [&stages](const std::string& text) { set_stage_option(stages, text); },
          .get = get};
}

}  // namespace

OptionTable option_table(DistributionOptions& options) {
  auto& [stages, schedule, batch_serialization, recomputation, repeat_count, per_stage, replicas,
         selection_order, merge_limit] = options;
  return {
      count_option("stages", stages, {1, most_stages}, "Cut the model into a pipeline of this many stages"),
      choice_option("schedule", schedule, schedule_names, "The order of a device's stages"),
      count_option("batch-serialization", batch_serialization, {1, deepest_queue},
                   "The elements that a stage takes in each of its turns"),
      choice_option("recomputation-mode", recomputation, recomputation_names,
                    "How a training pipeline recomputes what it would stash"),
      count_option("repeat-count", repeat_count, {1, INT32_MAX}, "A stream ends after this many elements"),
      stage_option(per_stage),
      count_option("replicas", replicas, {1, exec_format::most_replicas},
                   "Run this many copies, on threads or MPI ranks"),
      choice_option("selection-order", selection_order, selection_names, "How devices map to cores"),
      size_option("merge-limit", merge_limit, "Merge collectives and stage copies up to this size"),
  };
}

}  // namespace kiln
