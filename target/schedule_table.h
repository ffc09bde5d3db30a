#pragma once

#include <unordered_map>

#include "kiln/target/gpu_schedule.h"
#include "kiln/target/schedule.h"

namespace kiln {

struct ScheduledKernel {
  Body body;
  std::vector<KernelSchedule> schedules;   // one for each of the table's CPUs
  std::vector<GpuSchedule> gpu_schedules;  // or for each of its GPUs

  /// From the symbols of `body` and its schedules to those of another body that shares the entry.
  std::map<std::string, Dim> symbols_in(const Graph& other) const;
};

/// The schedules of one compilation. The planner takes scratch sizes from it, the lowering item counts and
/// the emitter loop nests, so they agree however a schedule is chosen.
class ScheduleTable {
 public:
  explicit ScheduleTable(std::vector<const Cpu*> cpus) : cpus_(std::move(cpus)) {}
  explicit ScheduleTable(std::vector<const Gpu*> gpus) : gpus_(std::move(gpus)) {}

  /// One of the two is empty, since a GPU has a program of its own.
  const std::vector<const Cpu*>& cpus() const { return cpus_; }
  const std::vector<const Gpu*>& gpus() const { return gpus_; }

  /// Chooses when it first meets a body, since the memory passes make new ones as they search. Bodies that
  /// differ at most in the names of their symbols share one entry, which stays where it is for the table's
  /// life.
  const ScheduledKernel& operator[](const Body& body);

 private:
  struct Hash {
    size_t operator()(const Op& kernel) const { return kernel.hash(); }
  };

  std::vector<const Cpu*> cpus_;
  std::vector<const Gpu*> gpus_;
  std::unordered_map<Op, ScheduledKernel, Hash> kernels_;  // by the body with numbered symbols
  std::unordered_map<Op, const ScheduledKernel*, Hash> met_;
};

}  // namespace kiln
