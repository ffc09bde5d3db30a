#pragma once

#include "kiln/compiler/options/option.h"
#include "kiln/passes/distribution/passes.h"
#include "kiln/scheduler/order.h"

namespace kiln {

enum class PipelineSchedule : uint8_t { grouped, interleaved, sequential };
inline constexpr auto schedule_names =
    std::to_array<std::string_view>({"grouped", "interleaved", "sequential"});
enum class SelectionOrder : uint8_t { automatic, zigzag, snake, hoof };

struct StageOptions {
  std::optional<int> device;  // by default, that of the stage's number
  std::optional<int> threads;
  std::optional<int> fifo_depth;
  std::optional<Scheduler> scheduler;
};

/// docs/streams.md describes each.
struct DistributionOptions {
  std::optional<int> stages;  // by default, those that the model marks
  PipelineSchedule schedule = PipelineSchedule::grouped;
  int batch_serialization = 1;
  Recomputation recomputation = Recomputation::off;
  std::optional<int> repeat_count;
  std::map<int, StageOptions> per_stage;
  int replicas = 1;
  SelectionOrder selection_order = SelectionOrder::automatic;
  int64_t merge_limit = 256 << 10;
};

OptionTable option_table(DistributionOptions& options);

}  // namespace kiln
