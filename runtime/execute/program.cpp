#include "kiln/runtime/execute/program.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "kiln/exec_format/fields.h"
#include "kiln/os/float_mode.h"
#include "kiln/runtime/execute/indices.h"
#include "kiln/runtime/execute/step_work.h"
#include "kiln/runtime/failure.h"
#include "kiln/runtime/state/preserve.h"

namespace kiln::loader {

using exec_format::text_of;

/// What the loader itself spends on a step, roughly.
constexpr int64_t cycles_per_step = 64;

Program::Program(const Executable& executable, const fb::Entry& entry, Dimensions& dimensions,
                 Workspace& workspace, CallMemory& call, Ports* ports)
    : executable_(executable),
      entry_(entry),
      state_(executable.description(), entry),
      ports_(ports),
      dimensions_(dimensions),
      workspace_(workspace),
      memory_(executable, dimensions, workspace, call),
      gpu_steps_(executable, entry, workspace, memory_, call) {
  workspace.add_pool_buffers(entry.pool_buffers());
  steps_.reserve(entry.steps()->size());
  size_t governed_end = 0;
  for (const fb::Step* step : *entry.steps()) {
    Step decoded = decode(*step);
    // A copy in a body need fit its buffers only at the sizes for which that body runs.
    decoded.is_late |= steps_.size() < governed_end && step->action_as_Copy();
    steps_.push_back(std::move(decoded));
    governed_end = std::max(governed_end, steps_.size() + exec_format::governed_steps(*step));
  }
}

Program::Step Program::decode(const fb::Step& step) {
  if (executable_.gpu() && (step.action_as_Launch() || step.action_as_Copy())) return {&step};
  if (const fb::Launch* description = step.action_as_Launch()) {
    Launch launch(*description, executable_, workspace_, fault_);
    const bool is_late = launch.is_late(memory_);
    return {std::move(launch), is_late};
  }
  if (const fb::Copy* copy = step.action_as_Copy())
    return {Copy{*copy},
            memory_.is_late(*copy->from()) || memory_.is_late(*copy->to()) || memory_.is_late(copy->bytes())};
  if (const fb::HostCall* call = step.action_as_HostCall()) return {HostCall(*call, executable_)};
  if (const fb::Transfer* transfer = step.action_as_Transfer()) return {Transfer(*transfer, memory_)};
  if (const fb::Exchange* exchange = step.action_as_Exchange())
    return {Exchange(*exchange, static_cast<int>(workspace_.replica()))};
  return {&step};
}

void Program::set_sizes() {
  size_t scratch_bytes = 0;
  for (auto& [action, is_late] : steps_) {
    Launch* launch = std::get_if<Launch>(&action);
    if (!launch || is_late) continue;
    launch->set_sizes(memory_);
    scratch_bytes = std::max(scratch_bytes, launch->scratch_bytes());
  }
  workspace_.resize(memory_.size(entry_.arena_bytes()), scratch_bytes);
}

void Program::set_addresses() {
  for (auto& [action, is_late] : steps_) {
    if (is_late) continue;
    if (Launch* launch = std::get_if<Launch>(&action)) launch->set_addresses(memory_, nullptr);
    if (Copy* copy = std::get_if<Copy>(&action)) resolve(*copy, nullptr);
  }
}

void Program::resolve(Copy& copy, const Frame* frame) const {
  copy.bytes = memory_.size(copy.description.bytes());
  copy.from = memory_.locate(*copy.description.from(), copy.bytes, frame);
  copy.to = memory_.locate(*copy.description.to(), copy.bytes, frame);
}

void Program::run(Team& team, Journal& journal, std::span<StepTime> times) {
  const DefaultFloatMode float_mode;
  Progress progress{Team::Lease(team), journal, executable_.start_reading(), times};
  stop_if_cancelled(progress);
  for (const uint32_t variable : state_.used_variables) workspace_.variables().require_unspoiled(variable);
  if (!times.empty()) progress.latest = StepTime::Clock::now();
  GpuQueue* queue = workspace_.queue();
  journal.copy_on(queue);
  if (queue) queue->waited = {};
  try {
    if (queue) gpu_steps_.upload_inputs();
    begin_transaction(journal);
    const size_t before_commit = state_.commit_step.value_or(steps_.size());
    run(0, before_commit, nullptr, progress);
    if (state_.commit_step) commit(progress);
    run(before_commit, steps_.size() - before_commit, nullptr, progress);
    if (queue) {
      gpu_steps_.download_outputs();
      settle();
      stop_if_cancelled(progress);
    }
    workspace_.io_workers().abandon();
    executable_.confirm(progress.reading);
  } catch (const EndOfStream&) {
    // Variables are in order wherever an infeed is read.
    workspace_.io_workers().abandon();
    settle();
    throw;
  } catch (const std::exception&) {
    workspace_.io_workers().abandon();
    // The journal's copies must be made, and a kernel that has failed came earlier.
    settle();
    // Weights that have changed can make any step fail, and are then the cause to name.
    executable_.confirm(progress.reading);
    rethrow_as_run_failure();
  }
}

void Program::settle() const {
  if (GpuQueue* queue = workspace_.queue()) {
    queue->charged = nullptr;
    queue->wait();
  }
}

void Program::stop_if_cancelled(const Progress& progress) const {
  if (!progress.journal.is_sealed()) workspace_.stop_if_cancelled();
}

void Program::begin_transaction(Journal& journal) const {
  for (const Storage storage : state_.kept_at_start) journal.keep_whole(storage);
}

void Program::commit(Progress& progress) {
  if (progress.journal.is_sealed()) return;
  settle();
  workspace_.stop_if_cancelled();
  executable_.confirm(progress.reading);
  if (ports_) ports_->agree_to_commit();
  progress.journal.seal();
}

/// A program may read an infeed for ever, so each read ends one transaction and begins the next. In a
/// pipeline it cannot, since a later stage may still fail.
void Program::feed(const fb::Feed& step, const Frame* frame, Progress& progress) {
  settle();
  executable_.confirm(progress.reading);
  if (!step.is_outfeed() && ports().is_only_stage() && !progress.journal.is_sealed()) {
    ports().agree_to_commit();
    progress.journal.forget();
    begin_transaction(progress.journal);
  }
  ports().feed(step, memory_, frame);
  if (step.is_outfeed()) return;
  ++progress.infeed_reads;
  progress.reading = executable_.start_reading();
}

void Program::run(size_t first, size_t count, const Frame* frame, Progress& progress) {
  for (size_t position = first; position < first + count; ++position) {
    workspace_.note_work(cycles_per_step);
    stop_if_cancelled(progress);
    auto& [action, is_late] = steps_[position];
    size_t governed = 0;
    if (!progress.times.empty() && workspace_.queue())
      workspace_.queue()->charged = &progress.times[position];
    if (Launch* launch = std::get_if<Launch>(&action)) {
      if (is_late) {
        launch->set_sizes(memory_);
        launch->set_addresses(memory_, frame);
        workspace_.grow_scratch(launch->scratch_bytes());
      }
      run_launch(*launch, progress);
    } else if (Copy* copy = std::get_if<Copy>(&action)) {
      if (is_late) resolve(*copy, frame);
      if (copy->bytes > 0 && copy->to != copy->from) std::memmove(copy->to, copy->from, copy->bytes);
    } else if (HostCall* call = std::get_if<HostCall>(&action)) {
      call->run(memory_, frame);
    } else if (Transfer* transfer = std::get_if<Transfer>(&action)) {
      transfer->start(frame, workspace_.io_workers());
    } else if (Exchange* exchange = std::get_if<Exchange>(&action)) {
      exchange->run(memory_, frame, ports());
    } else {
      const fb::Step& step = **std::get_if<const fb::Step*>(&action);
      run_control(position, step, frame, progress);
      governed = exec_format::governed_steps(step);
    }
    if (!progress.times.empty()) note_time(position, progress);
    position += governed;
  }
}

void Program::note_time(size_t position, Progress& progress) const {
  // The device's own clock says which steps that time went to.
  if (GpuQueue* queue = workspace_.queue()) {
    progress.latest += std::exchange(queue->waited, {});
    queue->charged = nullptr;
  }
  const auto now = StepTime::Clock::now();
  progress.times[position].total += now - std::exchange(progress.latest, now);
  ++progress.times[position].count;
  add_work(*entry_.steps()->Get(position), memory_, progress.times[position]);
}

void Program::run_launch(Launch& launch, Progress& progress) {
  for (int64_t part = 0; part < launch.part_count(); ++part) {
    if (part > 0) stop_if_cancelled(progress);
    launch.run(part, progress.lease);
    workspace_.note_work(launch.cycles_per_part());
  }
}

/// A stream that is cancelled stops a loop that reads an infeed there, where nothing needs undoing.
void Program::run_trip(size_t first, size_t count, const Frame* frame, Progress& progress,
                       bool& has_read_infeed) {
  workspace_.note_work(cycles_per_step);
  has_read_infeed ? workspace_.stop_if_cancelled() : workspace_.stop_if_interrupted();
  const uint64_t reads = progress.infeed_reads;
  run(first, count, frame, progress);
  has_read_infeed = progress.infeed_reads != reads;
}

/// Runs a step that needs no decoding. The switch has no default, so a new action does not compile until it
/// is handled here.
void Program::run_control(size_t position, const fb::Step& step, const Frame* frame, Progress& progress) {
  switch (step.action_type()) {
    using enum fb::Action;
    case Check: return dimensions_.require(*step.action_as_Check());
    case Wait: return wait(step.action_as_Wait()->transfer(), progress);
    case TransferRows: return transfer_rows(*step.action_as_TransferRows(), memory_, frame);
    case Feed: return feed(*step.action_as_Feed(), frame, progress);
    case Preserve: return preserve(*step.action_as_Preserve(), memory_, progress.journal);
    case CheckIndices: return check_indices(*step.action_as_CheckIndices(), memory_, frame);
    case LoadCode:
      return workspace_.overlay_room().load(static_cast<int>(step.action_as_LoadCode()->overlay()));
    case Reserve: return memory_.reserve(*step.action_as_Reserve(), frame);
    case ReadSymbol: return read_symbol(*step.action_as_ReadSymbol(), frame);
    case SetSymbols: return dimensions_.set(*step.action_as_SetSymbols());
    case Repeat: return run_loop(*step.action_as_Repeat(), position + 1, frame, progress);
    case While: return run_loop(*step.action_as_While(), position + 1, frame, progress);
    case Branch: return run_branch(*step.action_as_Branch(), position + 1, frame, progress);
    case Call: return run_call(*step.action_as_Call(), frame, progress);
    case Subroutine: return;  // Its steps run only when they are called.
    case Launch: return gpu_steps_.launch(*step.action_as_Launch(), frame);
    case Copy: return gpu_steps_.copy(*step.action_as_Copy(), frame);
    case NONE:
    case HostCall:
    case Transfer:
    case Exchange: break;  // `decode` has taken these.
  }
  throw Failure(KILN_BAD_FILE, {"invalid executable: step ", position, " has an action that cannot run"});
}

bool Program::is_true(const fb::Address& flag, const Frame* frame) const {
  return *memory_.fetch(flag, 1, frame) != std::byte{0};
}

void Program::run_loop(const fb::Repeat& loop, size_t body, const Frame* frame, Progress& progress) {
  bool has_read_infeed = false;
  for (int64_t trip = 0, trips = memory_.value(loop.count()); trip < trips; ++trip) {
    dimensions_.set(loop.index(), trip);
    run_trip(body, loop.steps(), frame, progress, has_read_infeed);
  }
}

void Program::run_loop(const fb::While& loop, size_t body, const Frame* frame, Progress& progress) {
  bool has_read_infeed = false;
  while (is_true(*loop.condition(), frame)) run_trip(body, loop.steps(), frame, progress, has_read_infeed);
}

void Program::run_branch(const fb::Branch& branch, size_t body, const Frame* frame, Progress& progress) {
  if (is_true(*branch.condition(), frame))
    run(body, branch.true_steps(), frame, progress);
  else
    run(body + branch.true_steps(), branch.steps() - branch.true_steps(), frame, progress);
}

void Program::run_call(const fb::Call& call, const Frame* frame, Progress& progress) {
  const Frame inner{call, frame};
  const fb::Step& subroutine = *entry_.steps()->Get(call.subroutine());
  run(call.subroutine() + 1, exec_format::governed_steps(subroutine), &inner, progress);
}

void Program::read_symbol(const fb::ReadSymbol& step, const Frame* frame) {
  int64_t value = 0;
  std::memcpy(&value, memory_.fetch(*step.from(), sizeof value, frame), sizeof value);
  const int64_t least = entry_.late_symbols()->Get(step.symbol() - entry_.symbols()->size())->min();
  const int64_t most = memory_.value(step.limit());
  if (value < least || value > most)
    refuse({text_of(step.source()), ": ", text_of(step.meaning()), " must be at ",
            value < least ? "least " : "most ", value < least ? least : most, ", got ", value});
  dimensions_.set(step.symbol(), value);
}

void Program::wait(uint32_t step, Progress& progress) {
  Transfer& transfer = *std::get_if<Transfer>(&steps_[step].action);
  transfer.finish(workspace_.io_workers());
  if (!progress.times.empty()) progress.times[step].io = transfer.time;
}

Ports& Program::ports() const {
  if (!ports_)
    throw Failure(KILN_BAD_FILE, {"invalid executable: a step needs a stream or a replica that it lacks"});
  return *ports_;
}

void Program::spoil_variables(const std::exception_ptr& cause) {
  for (const uint32_t variable : state_.written_variables) workspace_.variables().spoil(variable, cause);
}

}  // namespace kiln::loader
