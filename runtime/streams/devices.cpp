#include "kiln/runtime/streams/devices.h"

#include <algorithm>

#include "kiln/exec_format/fields.h"
#include "kiln/os/cpu_topology.h"
#include "kiln/runtime/failure.h"
#include "kiln/runtime/streams/core_groups.h"
#include "kiln/runtime/streams/transports.h"

namespace kiln::loader {

Devices::Devices(const Executable& executable, int threads, bool mpi, const Allocator& allocator)
    : executable_(executable),
      threads_(threads),
      replicas_(static_cast<int>(executable.description().replicas())) {
  for (const Signature& entry : executable.entries()) devices_ = std::max(devices_, entry.route.devices);
  if (mpi) transport_ = open_mpi_transport();
  if (rank_count() == 1) transport_ = replicas_ > 1 ? make_thread_transport() : nullptr;
  if (rank_count() > 1 && rank_count() != replicas_ && rank_count() != replicas_ * devices_)
    refuse({"the file has ", replicas_, replicas_ == 1 ? " replica" : " replicas", " of ", devices_,
            devices_ == 1 ? " device" : " devices", ", and so runs on ", replicas_,
            devices_ > 1 ? concat({" or ", replicas_ * devices_}) : "",
            replicas_ * devices_ == 1 ? " rank" : " ranks", ", not on ", rank_count()});
  if (has_stages_on_ranks()) require_variables_on_one_device();
  for (int replica = 0; replica < replicas_; ++replica) {
    if (!hosts(rank(), replica)) continue;
    variables_.emplace_back(executable, allocator);
    for (int device = 0; device < devices_; ++device)
      workspaces_.emplace_back(executable, variables_.back(), replica, threads);
  }
}

void Devices::require_variables_on_one_device() const {
  for (const fb::Variable* variable : exec_format::or_empty(executable_.description().variables()))
    if (variable->device() < -1 || variable->device() >= devices_)
      refuse({"several devices use the variable '", variable->name()->c_str(), "', so the file runs on ",
              replicas_, " ranks, not on ", rank_count()});
}

int Devices::rank_of(int replica, int device) const {
  return rank_count() == 1 ? 0 : has_stages_on_ranks() ? replica * devices_ + device : replica;
}

Workspace& Devices::workspace(int replica, int device) {
  return workspaces_[(rank_count() == 1 ? replica * devices_ : 0) + device];
}

void Devices::exchange(int self, int64_t position, std::span<const Message> sends,
                       std::span<const Message> receives) {
  if (!transport_) return;
  if (const auto cause = transport_->exchange(self, position, sends, receives)) throw PeerFailure(*cause);
}

void Devices::fail(int64_t position, const char* cause) {
  if (transport_) transport_->fail(position, cause);
}

std::optional<Setback> Devices::settle() { return transport_ ? transport_->settle() : std::nullopt; }

void Devices::together(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    fail(0, error.what());
    settle();
    throw;
  }
  if (const std::optional<Setback> setback = settle()) throw PeerFailure(setback->cause);
}

void Devices::interrupt() {
  for (Workspace& workspace : workspaces_) workspace.is_interrupted.store(true, std::memory_order_relaxed);
}

void Devices::set_cancelled(bool is_cancelled) {
  for (Workspace& workspace : workspaces_)
    workspace.is_cancelled.store(is_cancelled, std::memory_order_relaxed);
}

void Devices::recover() {
  for (Variables& replica : variables_) replica.spill_file().part_from_forks();
  for (Workspace& workspace : workspaces_) workspace.is_interrupted.store(false, std::memory_order_relaxed);
}

Crew::Job Devices::job(int position, int count, int most_threads, std::function<void(Team&)> work) {
  if (cpus_.empty()) cpus_ = sort_by_topology(allowed_cpus());
  const int share = std::max(threads_ * (position + 1) / count - threads_ * position / count, 1);
  // A context that was given fewer threads than cores shares the machine, and the system knows best what is
  // free. So it does when ranks may share it.
  const bool is_pinned = threads_ >= std::ssize(cpus_) && rank_count() == 1;
  const int group = select_group(executable_.description().selection_order(), position, count);
  return {std::move(work), is_pinned ? group_of(cpus_, group, count) : cpus_,
          most_threads > 0 ? std::min(share, most_threads) : share};
}

}  // namespace kiln::loader
