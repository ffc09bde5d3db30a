#include "kiln/runtime/streams/stream.h"

#include <algorithm>
#include <utility>

#include "kiln/os/forks.h"
#include "kiln/runtime/failure.h"

namespace kiln::loader {

Stream::Stream(Lanes& lanes, Devices& devices, const StreamOptions& options, int64_t start)
    : signature_(lanes.signature()),
      lanes_(lanes),
      devices_(devices),
      options_(options),
      process_(this_process()),
      is_dealt_(signature_.description.is_independent()),
      runs_by_itself_(signature_.inputs.empty() && !signature_.streamed_inputs.empty()),
      monitor_(options.low_latency),
      infeeds_(signature_.streamed_inputs.size()),
      outfeeds_(signature_.streamed_outputs.size()),
      pushed_dimensions_(signature_) {
  if (signature_.has_feeds() && devices.has_stages_on_ranks())
    refuse({"'", signature_.name, "' has streams of its own, and so runs on ", devices.replicas(),
            " ranks, not on ", devices.rank_count()});
  for (size_t i = 0; i < signature_.outputs.size(); ++i) outputs_.given.emplace_back(devices.allocator());
  for (End& end : outfeeds_) end.given.emplace_back(devices.allocator());
  stage_times_.reserve(options.timed_stages);
  for (Lane& lane : lanes.all()) {
    lane.feeds = this;
    lane.journals().forget();
    Flow& flow = flows_.emplace_back(lane, signature_, options.depth, start);
    if (runs_by_itself_) flow.pushed() = flow.limit;
    const int in_replica = devices.has_stages_on_ranks() ? 1 : signature_.route.devices;
    const int replicas = devices.rank_count() > 1 ? 1 : devices.replicas();
    add_jobs(flow, lane.replica() % replicas * in_replica, replicas * in_replica);
  }
  if (const uint64_t count = signature_.description.repeat_count())
    stop_at(static_cast<int64_t>(count & INT64_MAX));
  running_jobs_ = jobs_.size();
  devices.crew().start(jobs_);
}

Stream::~Stream() {
  cancel();
  devices_.crew().join();
}

/// A thread leads each device, and each stage has one for its messages, so that those hold no device up.
void Stream::add_jobs(Flow& flow, int first_position, int positions) {
  const exec_format::Route& route = signature_.route;
  const auto running = [this, &flow](std::vector<int> stages) {
    return [this, &flow, stages = std::move(stages)](Team& team) { run_stages(flow, stages, team); };
  };
  for (int device = 0; device < route.devices; ++device) {
    std::vector<int> stages;
    int most_threads = 0;
    for (int stage = 0; stage < route.stage_count(); ++stage) {
      if (route.stages[stage].device != device) continue;
      most_threads = std::max(most_threads, route.stages[stage].threads);
      if (flow.lane.call(stage))
        stages.push_back(stage);
      else
        jobs_.push_back(devices_.job(0, 1, 1, running({stage})));
      if (flow.lane.sends(stage))
        jobs_.push_back(
            devices_.job(0, 1, 1, [this, &flow, stage](Team& /*unused*/) { send_results(flow, stage); }));
    }
    if (!stages.empty())
      jobs_.push_back(devices_.job((first_position + device) % positions, positions, most_threads,
                                   running(std::move(stages))));
  }
}

/// Does the work for element number `count`, and counts it if that succeeds.
template <class Work>
void Stream::unlocked(Monitor::Lock& lock, Flow& flow, int64_t& count, const Work& work) {
  const int64_t element = count;
  lock.unlock();
  try {
    work(element);
    lock.lock();
    ++count;
  } catch (const EndOfStream&) {
    lock.lock();
    // Each replica here must find that end for itself, in the same place. Those of other ranks are not heard
    // of again.
    for (Flow& other : flows_)
      if (&other == &flow || !other.lane.call(0)) other.limit = std::min(other.limit, element);
  } catch (const std::exception& error) {
    lock.lock();
    note_failure(is_dealt_ ? element * devices_.replicas() + flow.lane.replica() : element,
                 is_own_cause(error));
  }
}

void Stream::run_stages(Flow& flow, std::span<const int> stages, Team& team) {
  Monitor::Lock lock = monitor_.lock();
  const auto can_go_on = [&] {
    const int stage = flow.next_of(stages);
    // Whether another rank has results to send, where a run can end at an infeed, shows in this rank's own
    // run.
    const auto is_expected = [&] {
      return flow.lane.call(stage) || !signature_.has_feeds() || flow.done(0) < flows_.back().done(0) ||
             stage > 0;
    };
    return stage < 0 || (flow.can_advance(stage) && is_expected());
  };
  for (int stage = 0; monitor_.wait(lock, can_go_on) && (stage = flow.next_of(stages)) >= 0;
       monitor_.notify()) {
    StageTime time{flow.lane.replica(), stage, flow.done(stage),
                   runs_by_itself_ && stage == 0 ? 0 : flow.done(stage - 1) - flow.done(stage),
                   StepTime::Clock::now()};
    unlocked(lock, flow, flow.done(stage), [&](int64_t element) { flow.lane.advance(stage, element, team); });
    time.end = StepTime::Clock::now();
    if (stage_times_.size() < options_.timed_stages) stage_times_.push_back(time);
    // Results that nobody will ask for make way at once.
    if (!is_delivered(flow) || options_.keep_last)
      flow.released() = std::max(flow.released(), flow.finished() - (is_delivered(flow) ? 1 : 0));
  }
  end_job(lock);
}

void Stream::send_results(Flow& flow, int stage) {
  Monitor::Lock lock = monitor_.lock();
  int64_t& sent = flow.sent[stage];
  for (; monitor_.wait(lock, [&] { return sent >= flow.limit || sent < flow.done(stage); }) &&
         sent < flow.limit;
       monitor_.notify())
    unlocked(lock, flow, sent, [&](int64_t element) { flow.lane.send(stage, element); });
  end_job(lock);
}

/// The last one hears what has failed in other ranks, and undoes the elements that have not come through.
void Stream::end_job(Monitor::Lock& lock) {
  if (--running_jobs_ == 0) {
    lock.unlock();
    const std::optional<Setback> setback = devices_.settle();
    lock.lock();
    if (setback && !failure_ && (runs_by_itself_ || setback->position < inputs_.count))
      failure_ = std::make_exception_ptr(PeerFailure(setback->cause));
    if (failure_)
      lanes_.undo_from(std::ranges::min_element(flows_, {}, &Flow::finished)->finished(), failure_);
    has_ended_ = true;
  }
  monitor_.notify();
}

/// Takes the exception that is being handled. The elements before the one that failed still come out.
void Stream::note_failure(int64_t element, bool has_own_cause) {
  if (!failure_ || element < failed_element_ || (element == failed_element_ && has_own_cause)) {
    failure_ = std::current_exception();
    failed_element_ = element;
  }
  stop_at(element);
}

int64_t Stream::share_of(const Flow& flow, int64_t count) const {
  const int64_t replicas = devices_.replicas();
  return is_dealt_ ? count / replicas + (flow.lane.replica() < count % replicas ? 1 : 0) : count;
}

void Stream::stop_at(int64_t count) {
  for (Flow& flow : flows_) flow.limit = std::min(flow.limit, share_of(flow, count));
}

void Stream::close() {
  if (is_inherited()) return;
  Monitor::Lock lock = monitor_.lock();
  monitor_.wait(lock, [&] { return !inputs_.is_busy && std::ranges::none_of(infeeds_, &End::is_busy); });
  is_closed_ = true;
  if (!runs_by_itself_) stop_at(inputs_.count);
  monitor_.notify();
}

/// Each element that is under way either fails in a stage before its commit, or goes through to the end.
void Stream::cancel() {
  if (is_inherited()) return;
  const Monitor::Lock lock = monitor_.lock();
  if (std::exchange(is_cancelled_, true)) return;
  if (running_jobs_ > 0) {
    devices_.interrupt();
    for (Flow& flow : flows_) flow.released() = INT64_MAX;
    if (!runs_by_itself_) {
      stop_at(inputs_.count);
      devices_.fail(first_element_to_drop(), "the stream has been cancelled");
    }
  }
  monitor_.notify();
}

/// A replica that waits for another would not see the cancel. But another rank may have committed more than
/// is known here, and a program with feeds commits at each of them.
int64_t Stream::first_element_to_drop() {
  if (devices_.rank_count() > 1 || signature_.has_feeds()) return inputs_.count;
  int64_t committed = 0;
  for (const Flow& flow : flows_)
    committed = std::max(committed, flow.done(flow.lane.journals().commit_stage()));
  return committed;
}

bool Stream::is_inherited() const { return process_ != this_process(); }

bool Stream::has_ended() {
  const Monitor::Lock lock = monitor_.lock();
  return has_ended_;
}

std::vector<StageTime> Stream::stage_times() {
  const Monitor::Lock lock = monitor_.lock();
  return stage_times_;
}

}  // namespace kiln::loader
