#include "kiln/server/scheduling/scheduler.h"

#include <algorithm>
#include <utility>

#include "kiln/server/scheduling/batch.h"

namespace kiln::server {
namespace {

using namespace std::chrono_literals;

/// How often the watchdog looks for requests that have timed out or lost their clients.
constexpr auto watch_interval = 10ms;
/// It goes on for this long after the last request, so that the next one seldom has to wake it.
constexpr auto watch_linger = 1s;
/// A run that has lasted this long no longer keeps others like it from starting.
constexpr auto longest_hold = 250ms;

}  // namespace

Scheduler::Scheduler(Environment& environment)
    : environment_(environment), settings_(environment.settings), sequences_(settings_.sequences) {}

Scheduler::~Scheduler() {
  const std::scoped_lock lock(mutex_);
  is_closing_ = true;
  has_work_.notify_all();
  needs_watching_.notify_all();
}

void Scheduler::submit(Job job) {
  const auto inference = std::make_shared<Inference>(std::move(job));
  SequencePart& sequence = inference->sequence;
  const bool has_state = inference->version && inference->version->has_state();
  if (has_state && sequence.id.empty())
    throw Refusal(
        std::string(inference->version->language_model() ? "for tokens, call 'generate'; otherwise " : "") +
        "the model keeps state between requests, so each must name its sequence with the parameter "
        "'sequence_id', and the first must set 'sequence_start'");
  if (!has_state && !sequence.id.empty()) {
    const std::scoped_lock lock(mutex_);
    if (!sequences_.contains(sequence.id)) sequence = {};
  }
  // Which version a sequence is on is known only when its turn comes.
  if (sequence.id.empty()) inference->bind();

  {
    const std::scoped_lock lock(mutex_);
    if (std::cmp_greater_equal(waiting_.size() + runs_.size(), settings_.queue + settings_.contexts))
      throw Refusal::queue_full();
    start_threads();
    if (!sequence.id.empty()) sequences_.arrive(sequence.id);
    waiting_.push_back(inference);
    if (const auto now = Clock::now(); now - std::exchange(last_arrival_, now) >= watch_linger)
      needs_watching_.notify_one();
  }
  has_work_.notify_one();
}

Scheduler::Load Scheduler::load() const {
  const std::scoped_lock lock(mutex_);
  return {waiting_.size(), runs_.size(), static_cast<size_t>(sequences_.open_count())};
}

/// A model has no threads until it is used, and no more than it has had requests at once.
void Scheduler::start_threads() {
  if (!watchdog_.joinable()) watchdog_ = std::jthread([this] { watch(); });
  if (runners_.size() <= waiting_.size() + runs_.size() && std::ssize(runners_) < settings_.contexts)
    runners_.emplace_back([this] { serve(); });
}

void Scheduler::serve() {
  std::unique_lock lock(mutex_);
  while (!is_closing_) {
    Inferences members = take_next();
    if (members.empty()) {
      has_work_.wait(lock);
      continue;
    }
    const auto run = runs_.insert(runs_.end(), {members});
    if (!waiting_.empty()) has_work_.notify_one();
    const std::string sequence = members.front()->sequence.id;
    std::unique_ptr<SequenceState> state = sequence.empty() ? nullptr : sequences_.begin_turn(sequence);
    lock.unlock();
    try {
      sequence.empty() ? run_without_state(*run) : run_in_sequence(*run, state);
    } catch (const std::exception&) {
      for (const auto& member : members) member->outcome = Refusal::current();
    }

    // Its place is free before a client hears the answer, since that client may send its next request at
    // once.
    lock.lock();
    runs_.erase(run);
    if (!sequence.empty()) sequences_.take_back(sequence, std::move(state));
    lock.unlock();
    for (const auto& member : members) member->finish();
    members.clear();
    lock.lock();
    if (!sequence.empty()) sequences_.leave(sequence, /*had_turn=*/true);
  }
}

Scheduler::Inferences Scheduler::take_next() {
  auto next = std::ranges::find_if(waiting_, [&](const auto& each) { return may_start(*each); });
  if (next == waiting_.end()) return {};
  Inferences members{*next};
  next = waiting_.erase(next);
  const Inference& first = *members.front();
  if (!first.rows) return members;

  int64_t rows = *first.rows;
  double bytes = first.prediction.bytes;
  while (next != waiting_.end() && std::ssize(members) < settings_.most_joined) {
    const Inference& other = **next;
    if (!first.can_join(other) || *other.rows > first.entry->batch_dim->max - rows ||
        bytes + other.prediction.bytes > settings_.most_run_bytes) {
      ++next;
      continue;
    }
    rows += *other.rows;
    bytes += other.prediction.bytes;
    members.push_back(*next);
    next = waiting_.erase(next);
  }
  return members;
}

bool Scheduler::may_start(const Inference& inference) const {
  return !sequences_.is_running(inference.sequence.id) && !gains_by_waiting(inference);
}

/// Two runs that share the cores read the weights twice, and each takes twice as long. So a request waits for
/// the end of a run that it could have joined, if that has all of the cores and does not drag on.
bool Scheduler::gains_by_waiting(const Inference& inference) const {
  if (runs_.empty() || !inference.rows || settings_.most_joined == 1 ||
      *inference.rows == inference.entry->batch_dim->max)
    return false;
  const Clock::time_point now = Clock::now();
  if (now - inference.queued > inference.deadline - now) return false;
  const int threads = settings_.threads > 0 ? settings_.threads : environment_.cpus;
  const auto is_alike = [&](const Run& run) {
    return now - run.start < longest_hold && inference.can_join(*run.members.front());
  };
  return threads * std::ranges::count_if(runs_, is_alike) >= environment_.cpus;
}

void Scheduler::run_without_state(Run& run) {
  Version& version = *run.members.front()->version;
  std::unique_ptr<MeteredContext> context = version.borrow_context();
  run_on(*context, run);
  // It keeps the memory of its largest request, and would keep that from others whenever it ran again.
  if (!environment_.memory.is_half_used()) version.give_back(std::move(context));
}

/// Only a run that succeeds starts, changes or ends its sequence.
void Scheduler::run_in_sequence(Run& run, std::unique_ptr<SequenceState>& state) {
  Inference& inference = *run.members.front();
  const SequencePart& part = inference.sequence;
  std::unique_ptr<SequenceState> started;
  if (part.starts) {
    inference.bind();
    if (inference.version->has_state() && !part.ends) {
      const std::scoped_lock lock(mutex_);
      sequences_.reserve(part.id);
    }
    started = std::make_unique<SequenceState>(inference.version);
  } else if (state) {
    const std::string &asked = inference.call->version, &actual = state->version->name();
    if (!asked.empty() && asked != actual)
      throw Refusal("the sequence " + part.id + " is at version " + actual, Status::not_found);
    inference.assign_to(state->version);
    inference.bind();
  } else {
    inference.expect_version();
    throw Refusal("the sequence " + part.id +
                  " is unknown, has ended or has expired; its first request must set 'sequence_start'");
  }

  run_on((started ? started : state)->context, run);
  if (std::holds_alternative<Response>(inference.outcome)) {
    if (started) state = std::move(started);
    if (part.ends || !state->version->has_state()) state.reset();
  } else if (state && state->version == inference.version && state->version->is_overwritten()) {
    state.reset();
    throw Refusal("the model's file has been overwritten, which ends the sequence", Status::unavailable);
  }
}

void Scheduler::run_on(MeteredContext& context, Run& run) {
  const auto show_watchdog = [&](MeteredContext* cancellable) {
    const std::scoped_lock lock(mutex_);
    run.context = cancellable;
  };
  context.resume();
  show_watchdog(&context);
  run_batch(run.members, context, environment_.memory);
  show_watchdog(nullptr);
}

void Scheduler::watch() {
  const Clock::duration patience = from_seconds(settings_.sequence_timeout);
  std::unique_lock lock(mutex_);
  while (!is_closing_) {
    if (!waiting_.empty() || !runs_.empty() || Clock::now() < last_arrival_ + watch_linger)
      needs_watching_.wait_for(lock, watch_interval);
    else if (!sequences_.empty())
      needs_watching_.wait_for(lock, std::min<Clock::duration>(patience / 10, watch_linger));
    else
      needs_watching_.wait(lock);
    if (!waiting_.empty() && std::ssize(runs_) < settings_.contexts) has_work_.notify_one();
    interrupt(lock);
    auto closed = sequences_.close_idle_since(Clock::now() - patience);
    lock.unlock();
    closed.clear();
    lock.lock();
  }
}

void Scheduler::interrupt(std::unique_lock<std::mutex>& lock) {
  std::vector<std::pair<std::shared_ptr<Inference>, Refusal>> refused;
  std::erase_if(waiting_, [&](const auto& inference) {
    const std::string& sequence = inference->sequence.id;
    const auto reason = inference->interruption(
        sequences_.is_running(sequence) ? "behind others of its sequence" : "in the queue");
    if (!reason) return false;
    if (!sequence.empty()) sequences_.leave(sequence, /*had_turn=*/false);
    refused.emplace_back(inference, *reason);
    return true;
  });
  // A run is cancelled once nobody waits for it. Until then, those who stop waiting are told at once.
  for (const Run& run : runs_) {
    if (!run.context) continue;
    const size_t before = refused.size();
    for (const auto& member : run.members)
      if (const auto reason = member->interruption("while it ran")) refused.emplace_back(member, *reason);
    if (refused.size() - before < run.members.size()) continue;
    run.context->cancel();
    refused.erase(refused.begin() + before, refused.end());
  }
  lock.unlock();
  for (const auto& [inference, reason] : refused) inference->call->refuse(reason);
  refused.clear();
  lock.lock();
}

}  // namespace kiln::server
