#include "kiln/runtime/streams/lanes.h"

#include <algorithm>

#include "kiln/runtime/execute/heartbeat.h"

namespace kiln::loader {

/// A signal handler may cancel, and cannot wake a thread that sleeps on a lock.
constexpr std::chrono::milliseconds cancel_poll_time(50);

Lanes::Lanes(const Executable& executable, const Signature& signature, Devices& devices)
    : signature_(signature), devices_(devices) {
  for (int replica = 0; replica < devices.replicas(); ++replica)
    if (Lane::is_followed_by(devices.rank(), replica, signature, devices))
      lanes_.emplace_back(executable, signature, devices, replica);
  if (lanes_.size() == 1 || signature.description.is_independent()) return;
  const int count = devices.rank_count() > 1 ? 1 : devices.replicas();
  for (Lane& lane : lanes_)
    jobs_.push_back(devices.job(lane.replica() % count, count, 0, [this, &lane](Team& team) {
      pass_through(lane, team, lane.replica() == 0 ? times_ : std::span<StepTime>());
    }));
}

void Lanes::run_once(Call& call, Team& team, std::span<StepTime> times) {
  call.run_by([&] {
    for (Lane& lane : lanes_) {
      lane.journals().forget();
      for (size_t i = 0; i < signature_.inputs.size(); ++i) lane.wire(i)[0].borrow(call.input(i));
    }
    const auto work = [&] {
      pass_through_all(team, times);
      for (size_t i = 0; i < signature_.outputs.size(); ++i)
        call.deliver(i, lanes_.front().wire(signature_.route.outputs[i])[0].tensor());
    };
    try {
      devices_.together(std::cref(work));  // A reference needs no allocation.
    } catch (const std::exception&) {
      undo_from(0, std::current_exception());
      throw;
    }
  });
}

void Lanes::pass_through_all(Team& team, std::span<StepTime> times) {
  failure_ = nullptr;
  times_ = times;
  const Workspace& workspace = devices_.first_workspace();
  if (jobs_.empty()) {
    pass_through(lanes_.front(), team, times);
  } else {
    devices_.crew().start(jobs_);
    while (!devices_.crew().join(std::chrono::steady_clock::now() + cancel_poll_time)) {
      Heartbeat::beat_on_this_thread();
      // A replica that waits for another comes to no step at which it would see that it is cancelled.
      if (workspace.is_cancelled && devices_.rank_count() == 1) devices_.fail(0, "");
    }
  }
  if (!failure_) return;
  if (!has_own_cause_) workspace.stop_if_cancelled();
  std::rethrow_exception(failure_);
}

void Lanes::pass_through(Lane& lane, Team& team, std::span<StepTime> times) try {
  for (int stage = 0; stage < signature_.route.stage_count(); ++stage) {
    const size_t steps = times.empty() ? 0 : signature_.stage(stage).description.steps()->size();
    lane.advance(stage, 0, team, times.first(steps));
    if (lane.sends(stage)) lane.send(stage, 0);
    times = times.subspan(steps);
  }
} catch (const std::exception& error) {
  const std::scoped_lock lock(mutex_);
  if (failure_ && has_own_cause_) return;
  failure_ = std::current_exception();
  has_own_cause_ = is_own_cause(error);
}

void Lanes::undo_from(int64_t element, const std::exception_ptr& cause) {
  if (std::ranges::none_of(lanes_, [&](Lane& lane) { return lane.journals().has_committed(element); }) &&
      std::ranges::all_of(lanes_, [&](Lane& lane) { return lane.journals().undo_from(element); }))
    return;
  for (Lane& lane : lanes_)
    for (int stage = 0; stage < signature_.route.stage_count(); ++stage)
      if (Call* call = lane.call(stage)) call->spoil_variables(cause);
}

}  // namespace kiln::loader
