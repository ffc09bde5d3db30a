#pragma once

#include <memory>
#include <span>
#include <vector>

#include "kiln/os/forks.h"
#include "kiln/runtime/state/random_counter.h"
#include "kiln/runtime/streams/spread_variables.h"
#include "kiln/runtime/streams/stream.h"

namespace kiln::loader {

/// Everything that changes while one caller uses an executable.
class Context {
 public:
  Context(std::shared_ptr<const Executable> executable, const LoadOptions& options);
  ~Context() { destroy_stream(); }

  void select_entry(size_t index);
  Call& call() const { return *calls_[selected_]; }
  int thread_count() const { return team_.size(); }
  int rank() const { return devices_.rank(); }

  /// Runs the selected entry point. `times` is as for Program::run, with the stages' steps one after another.
  void run(std::span<StepTime> times = {});
  /// Any thread may call this.
  void set_cancelled(bool is_cancelled) { devices_.set_cancelled(is_cancelled); }

  /// Until it has ended, the context refuses to run and keeps its variables to itself.
  Stream& open_stream(const StreamOptions& options);
  void destroy_stream();

  const std::vector<TensorInfo>& variables() const { return executable_->variables(); }
  /// That of the first replica in this process. Its data lasts until a run, or `forget_variable_copies`.
  kiln_tensor get_variable(size_t index);
  void forget_variable_copies() { spread_variables_.forget_copies(); }
  void set_variable(size_t index, const kiln_tensor& tensor);
  /// The same for bytes of the right number, at any alignment.
  void overwrite_variable(size_t index, std::span<const std::byte> bytes);
  void reset_variable(size_t index);
  /// From now on both count their random draws together. Any thread may be using `other`.
  void share_random_counter(const Context& other);

 private:
  bool runs_directly() const;
  void run_directly(std::span<StepTime> times);
  /// These go around a run or a stream.
  void begin_work();
  void end_work() noexcept;
  uint64_t own_draws();
  void set_own_draws(uint64_t count);
  void note_set(size_t variable);
  Lanes& lanes();
  void require_idle();
  void require_own_process() const;
  int64_t place_in_round();

  std::shared_ptr<const Executable> executable_;
  Team team_;
  Devices devices_;
  SpreadVariables spread_variables_;
  std::vector<std::unique_ptr<Call>> calls_;
  std::vector<std::unique_ptr<Lanes>> lanes_;  // Made when they are first needed.
  size_t selected_ = 0;
  Journal journal_;  // Of a run that needs no lanes.
  const std::optional<uint32_t> counter_variable_;
  std::shared_ptr<RandomCounter> random_counter_;  // If the file has that variable, and runs in one rank.
  std::optional<RandomCounter::Loan> loan_;
  ProcessId working_in_ = 0;  // The process that is in a run or has a stream open.
  std::unique_ptr<Stream> stream_;
};

}  // namespace kiln::loader
