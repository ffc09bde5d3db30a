#pragma once

#include <deque>
#include <memory>

#include "kiln/runtime/failure.h"
#include "kiln/runtime/memory/workspace.h"
#include "kiln/runtime/streams/crew.h"
#include "kiln/runtime/streams/transport.h"

namespace kiln::loader {

/// Another replica or rank has failed, and the cause lies there.
struct PeerFailure : Failure {
  explicit PeerFailure(const std::string& cause) : Failure(KILN_RUN_FAILED, {cause}) {}
};

inline bool is_own_cause(const std::exception& error) {
  return dynamic_cast<const PeerFailure*>(&error) == nullptr;
}

/// A context's replicas and their devices: which of them are in this process, with their memory and cores.
class Devices {
 public:
  /// Over MPI, throws unless there is a rank for each replica, or for each device of each.
  Devices(const Executable& executable, int threads, bool mpi, const Allocator& allocator);

  const Allocator& allocator() const { return variables_.front().allocator(); }
  int replicas() const { return replicas_; }
  int rank() const { return transport_ ? transport_->rank : 0; }
  int rank_count() const { return transport_ ? transport_->rank_count : 1; }
  bool has_stages_on_ranks() const { return rank_count() > replicas_; }
  int rank_of(int replica, int device) const;
  /// What the transport knows a device by.
  int peer(int replica, int device) const { return rank_count() > 1 ? rank_of(replica, device) : replica; }
  bool is_local(int replica, int device) const { return rank_of(replica, device) == rank(); }
  /// Whether any device of the replica is in this rank.
  bool hosts(int rank, int replica) const {
    return rank_count() == 1 || rank / (rank_count() / replicas_) == replica;
  }

  /// Those of the replicas that this process hosts, from `first_replica` on.
  std::deque<Variables>& variables() { return variables_; }
  int first_replica() const { return rank() * replicas_ / rank_count(); }
  Workspace& workspace(int replica, int device);
  /// The first that this process hosts.
  Workspace& first_workspace() { return workspaces_.front(); }

  /// Throws the cause if it fails.
  void exchange(int self, int64_t position, std::span<const Message> sends,
                std::span<const Message> receives);
  /// These two are as Transport has them.
  void fail(int64_t position, const char* cause);
  std::optional<Setback> settle();
  /// Does work that every rank does, at position 0. If it throws in any rank, it throws in all.
  void together(const std::function<void()>& work);
  /// Makes each stage fail as it starts, and each loop at its next trip.
  void interrupt();
  /// While they are cancelled, every run fails at its next step.
  void set_cancelled(bool is_cancelled);
  /// Before a call or a stream.
  void recover();

  /// For the one of `count` threads that run at the same time which leads device number `position` among
  /// them.
  Crew::Job job(int position, int count, int most_threads, std::function<void(Team&)> work);
  Crew& crew() { return crew_; }

 private:
  void require_variables_on_one_device() const;

  const Executable& executable_;
  const int threads_;
  const int replicas_;
  int devices_ = 1;  // in each replica
  std::unique_ptr<Transport> transport_;
  std::deque<Variables> variables_;
  std::deque<Workspace> workspaces_;
  std::vector<int> cpus_;
  Crew crew_;
};

}  // namespace kiln::loader
