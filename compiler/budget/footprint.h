// What one context keeps resident at the largest sizes that its dimensions allow.
#pragma once

#include "kiln/compiler/budget/upper_bounds.h"
#include "kiln/compiler/distribution/role.h"
#include "kiln/ir/module.h"
#include "kiln/scheduler/plan.h"
#include "kiln/target/schedule_table.h"

namespace kiln {

/// Unless a worker limit is given, a budget allows no more than this.
inline constexpr int most_workers = 64;

/// A compressed file's weights are resident twice while they are unpacked.
constexpr int weight_copies(bool is_compressed) { return is_compressed ? 2 : 1; }

struct Footprint {
  int64_t arena = 0;
  int64_t inputs = 0;
  int64_t outputs = 0;
  int64_t weights = 0;
  int64_t variables = 0;
  int64_t program = 0;  // the steps, the checksums and the code
  int64_t each_worker = 0;
  int workers = 1;
  bool is_on_gpu = false;             // then it counts device memory, where one scratch serves all
  std::vector<std::string> left_out;  // the inputs and outputs that have no bound

  std::vector<std::pair<std::string_view, int64_t>> parts() const;
  int64_t total() const;
  void add_workers_within(int64_t budget);
};

/// Measures the plans of one model.
class FootprintMeter {
 public:
  FootprintMeter(ScheduleTable& schedules, std::vector<Role> roles, int replicas, bool is_compressed)
      : schedules_(schedules), roles_(std::move(roles)), replicas_(replicas), is_compressed_(is_compressed) {}

  /// `program` is an estimate. Throws NoBound.
  Footprint measure(const Module& module, const std::vector<Plan>& plans);

 private:
  ScheduleTable& schedules_;
  std::vector<Role> roles_;
  int replicas_;
  bool is_compressed_;
};

/// About what a module takes beside its arena and its workers, before it has kernels or a plan.
Footprint fixed_footprint(const Module& module, bool is_compressed);

}  // namespace kiln
