// From planned graphs of kernels to the steps that the loader runs.
#pragma once

#include "kiln/exec_format/writer.h"
#include "kiln/ir/module.h"
#include "kiln/scheduler/plan.h"
#include "kiln/target/schedule_table.h"

namespace kiln {

/// What becomes one function of machine code, or one shader.
struct KernelCode {
  const ScheduledKernel* scheduled;  // it lies in the ScheduleTable
  size_t shader;                     // on a GPU, which of its schedule's
};

/// An executable that lacks only its code.
struct LoweredProgram {
  exec_format::Contents contents;
  std::vector<KernelCode> kernels;  // as the steps number them
};

struct LoweringOptions {
  int io_workers = 0;  // if any transfer is theirs
  bool keeps_initial_values_remote = false;
};

/// Takes a plan for each entry, and lists an image for each of the table's CPUs or GPUs.
LoweredProgram lower(const Module& module, const std::vector<Plan>& plans, ScheduleTable& schedules,
                     const LoweringOptions& options);

/// An entry point with no steps, for a pipeline to stand behind.
fb::EntryT describe_signature(const Entry& entry);

}  // namespace kiln
