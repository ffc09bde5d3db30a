#pragma once

#include <exception>
#include <span>
#include <variant>
#include <vector>

#include "kiln/runtime/execute/exchange.h"
#include "kiln/runtime/execute/host_call.h"
#include "kiln/runtime/execute/launch.h"
#include "kiln/runtime/execute/step_time.h"
#include "kiln/runtime/execute/transfer.h"
#include "kiln/runtime/gpu/gpu_steps.h"
#include "kiln/runtime/state/journal.h"
#include "kiln/runtime/state/state_use.h"

namespace kiln::loader {

/// An entry point's steps. Their sizes and addresses are worked out before a run, except for the late
/// ones, which depend on what the run finds and are worked out each time that it reaches them. On a GPU, all
/// are worked out then, since the device waits for none of them.
class Program {
 public:
  /// `ports` may be null if it has no streams and no collectives.
  Program(const Executable& executable, const fb::Entry& entry, Dimensions& dimensions, Workspace& workspace,
          CallMemory& call, Ports* ports);

  /// Takes the dimensions' new values, and sizes the workspace for them.
  void set_sizes();

  /// Needed after `set_sizes`, and whenever a tensor has moved.
  void set_addresses();

  /// The journal gets what the run overwrites before its commit; the caller undoes that if the run fails. If
  /// `times` isn't empty, what each step takes is added to it.
  void run(Team& team, Journal& journal, std::span<StepTime> times);

  /// Marks the variables that it writes, after a failure that cannot be undone.
  void spoil_variables(const std::exception_ptr& cause);

 private:
  struct Copy {
    const fb::Copy& description;
    const std::byte* from = nullptr;
    std::byte* to = nullptr;
    size_t bytes = 0;
  };

  struct Step {
    std::variant<Launch, Copy, HostCall, Transfer, Exchange, const fb::Step*> action;
    bool is_late = false;
  };

  /// What a run carries from step to step.
  struct Progress {
    Team::Lease lease;
    Journal& journal;
    WeightReading reading;
    std::span<StepTime> times;
    StepTime::Clock::time_point latest;
    uint64_t infeed_reads = 0;
  };

  Step decode(const fb::Step& step);
  void resolve(Copy& copy, const Frame* frame) const;
  void run(size_t first, size_t count, const Frame* frame, Progress& progress);
  void run_control(size_t position, const fb::Step& step, const Frame* frame, Progress& progress);
  bool is_true(const fb::Address& flag, const Frame* frame) const;
  void run_loop(const fb::Repeat& loop, size_t body, const Frame* frame, Progress& progress);
  void run_loop(const fb::While& loop, size_t body, const Frame* frame, Progress& progress);
  void run_branch(const fb::Branch& branch, size_t body, const Frame* frame, Progress& progress);
  void run_call(const fb::Call& call, const Frame* frame, Progress& progress);
  void run_launch(Launch& launch, Progress& progress);
  void run_trip(size_t first, size_t count, const Frame* frame, Progress& progress, bool& has_read_infeed);
  void note_time(size_t position, Progress& progress) const;
  /// On a GPU, finishes the commands so far, and throws if one of them has failed.
  void settle() const;
  void stop_if_cancelled(const Progress& progress) const;
  void begin_transaction(Journal& journal) const;
  void commit(Progress& progress);
  void feed(const fb::Feed& step, const Frame* frame, Progress& progress);
  void read_symbol(const fb::ReadSymbol& step, const Frame* frame);
  void wait(uint32_t step, Progress& progress);
  Ports& ports() const;

  const Executable& executable_;
  const fb::Entry& entry_;
  const StateUse state_;
  Ports* ports_;
  Dimensions& dimensions_;
  Workspace& workspace_;
  Memory memory_;
  GpuSteps gpu_steps_;
  LowestFault fault_;
  std::vector<Step> steps_;
};

}  // namespace kiln::loader
