#include "kiln/runtime/execute/context.h"

#include <algorithm>
#include <utility>

#include "kiln/os/forks.h"
#include "kiln/support/concat.h"

namespace kiln::loader {

Context::Context(std::shared_ptr<const Executable> executable, const LoadOptions& options)
    : executable_(std::move(executable)),
      team_(options.threads, static_cast<int>(executable_->description().worker_limit())),
      devices_(*executable_, team_.size(), options.mpi,
               options.allocator.allocate ? options.allocator : executable_->allocator()),
      spread_variables_(*executable_, devices_),
      lanes_(executable_->entries().size()),
      journal_(devices_.first_workspace().variables()),
      counter_variable_(find_random_counter(executable_->description())) {
  if (counter_variable_ && devices_.rank_count() == 1) {
    random_counter_ = std::make_shared<RandomCounter>();
    note_set(*counter_variable_);
  }
  for (const Signature& signature : executable_->entries())
    calls_.push_back(std::make_unique<Call>(*executable_, signature, devices_.first_workspace()));
}

void Context::select_entry(size_t index) {
  check_index("entry point", index, calls_.size());
  selected_ = index;
}

bool Context::runs_directly() const {
  const Signature& signature = call().signature();
  return signature.stages.empty() && devices_.rank_count() == 1 &&
         (devices_.replicas() == 1 || signature.description.is_independent());
}

Lanes& Context::lanes() {
  if (!lanes_[selected_])
    lanes_[selected_] = std::make_unique<Lanes>(*executable_, call().signature(), devices_);
  return *lanes_[selected_];
}

void Context::require_own_process() const {
  if (working_in_ != 0 && working_in_ != this_process())
    throw Failure(KILN_SYSTEM_ERROR,
                  {"the context was running when this process was forked; make a new one"});
}

void Context::require_idle() {
  require_own_process();
  if (stream_ && !stream_->has_ended()) refuse({"the context is busy with a stream"});
}

void Context::begin_work() {
  require_own_process();
  if (stream_) refuse({"the context is busy with a stream"});
  devices_.recover();
  forget_variable_copies();
  working_in_ = this_process();
  if (!random_counter_) return;
  loan_ = random_counter_->lend();
  try {
    set_own_draws(loan_->start);
  } catch (const std::exception&) {
    end_work();
    throw;
  }
}

void Context::end_work() noexcept {
  working_in_ = 0;
  if (!loan_) return;
  uint64_t draws = loan_->start + 1;
  try {
    draws = own_draws();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): any count that is new will do
  }
  random_counter_->take_back(*std::exchange(loan_, std::nullopt), draws);
}

uint64_t Context::own_draws() {
  return *reinterpret_cast<const uint64_t*>(spread_variables_.read(*counter_variable_));
}

void Context::set_own_draws(uint64_t count) {
  spread_variables_.write(*counter_variable_, std::as_bytes(std::span(&count, 1)));
}

void Context::note_set(size_t variable) {
  if (random_counter_ && variable == counter_variable_) random_counter_->set(own_draws());
}

void Context::share_random_counter(const Context& other) {
  if (other.executable_ != executable_) refuse({"the contexts are of different executables"});
  if (stream_) refuse({"the context is busy with a stream"});
  if (random_counter_ && other.random_counter_) random_counter_ = other.random_counter_;
}

void Context::run(std::span<StepTime> times) {
  if (call().signature().has_feeds())
    refuse({"'", call().signature().name, "' has streamed inputs or outputs; open a stream to run it"});
  begin_work();
  try {
    runs_directly() ? run_directly(times) : lanes().run_once(call(), team_, times);
  } catch (const std::exception&) {
    end_work();
    throw;
  }
  end_work();
}

void Context::run_directly(std::span<StepTime> times) try {
  journal_.restart();
  call().run(team_, journal_, times);
} catch (const std::exception&) {
  if (!journal_.undo()) call().spoil_variables(std::current_exception());
  throw;
}

Stream& Context::open_stream(const StreamOptions& options) {
  begin_work();
  try {
    return *(stream_ = std::make_unique<Stream>(lanes(), devices_, options, place_in_round()));
  } catch (const std::exception&) {
    end_work();
    throw;
  }
}

void Context::destroy_stream() {
  if (!stream_) return;
  // A forked child has none of its threads, and may find its lock taken for good.
  if (working_in_ != this_process()) return static_cast<void>(stream_.release());
  stream_.reset();
  end_work();
}

int64_t Context::place_in_round() {
  const fb::Pipeline* pipeline = call().signature().description.pipeline();
  if (!pipeline || pipeline->round() == 0) return 0;
  const int64_t count = *static_cast<const int64_t*>(get_variable(pipeline->round_counter()).data);
  return std::clamp<int64_t>(count, 0, pipeline->round() - 1);
}

kiln_tensor Context::get_variable(size_t index) {
  require_idle();
  check_index("variable", index, variables().size());
  const TensorInfo& info = variables()[index];
  if (random_counter_ && index == counter_variable_ && !loan_) set_own_draws(random_counter_->get());
  return {info.dtype, info.rank, info.shape, spread_variables_.read(index)};
}

void Context::set_variable(size_t index, const kiln_tensor& tensor) {
  require_idle();
  check_index("variable", index, variables().size());
  const TensorInfo& info = variables()[index];
  info.check("variable", tensor);
  const size_t bytes = byte_count(tensor);
  if (bytes > 0 && !tensor.data) refuse({"variable '", info.name, "': its data is NULL"});
  overwrite_variable(index, {static_cast<const std::byte*>(tensor.data), bytes});
}

void Context::overwrite_variable(size_t index, std::span<const std::byte> bytes) {
  require_idle();
  spread_variables_.write(index, bytes);
  note_set(index);
}

void Context::reset_variable(size_t index) {
  require_idle();
  for (Variables& replica : devices_.variables()) replica.reset(index);
  note_set(index);
}

}  // namespace kiln::loader
