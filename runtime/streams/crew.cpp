#include "kiln/runtime/streams/crew.h"

#include <list>

#include "kiln/os/forks.h"
#include "kiln/os/threads.h"
#include "kiln/runtime/failure.h"

namespace kiln::loader {

struct Crew::Member {
  explicit Member(Shared& shared) : shared(shared) {}
  void serve();

  Shared& shared;
  const Job* job = nullptr;
  Thread thread{};
  std::optional<Team> team;
  std::span<const int> cpus;  // that it and its team keep to
  bool has_moved = false;
};

struct Crew::Shared {
  const ProcessId process = this_process();
  Monitor monitor{/*spins=*/true};
  std::list<Member> members;
  size_t busy = 0;
  bool is_stopping = false;
};

void Crew::Member::serve() {
  Monitor::Lock lock = shared.monitor.lock();
  while (shared.monitor.wait(lock, [&] { return job || shared.is_stopping; }) && job) {
    lock.unlock();
    if (has_moved) keep_to_cores(cpus);
    job->work(*team);
    lock.lock();
    job = nullptr;
    --shared.busy;
    shared.monitor.notify();
  }
}

Crew::Shared* Crew::own() const { return shared_ && shared_->process == this_process() ? shared_ : nullptr; }

Crew::~Crew() {
  if (!own()) return;
  {
    const Monitor::Lock lock = shared_->monitor.lock();
    shared_->is_stopping = true;
    shared_->monitor.notify();
  }
  for (const Member& member : shared_->members) join_thread(member.thread);
  delete shared_;
}

void Crew::start(std::span<const Job> jobs) {
  if (!own()) shared_ = new Shared;
  std::list<Member>& members = shared_->members;
  while (members.size() < jobs.size()) {
    const std::optional<Thread> thread = start_serving("kiln-device", members.emplace_back(*shared_));
    if (!thread) {
      members.pop_back();
      throw Failure(KILN_SYSTEM_ERROR, {"cannot start a thread for each of ", jobs.size(), " devices"});
    }
    members.back().thread = *thread;
  }
  auto member = members.begin();
  for (const Job& job : jobs) {
    member->has_moved = member->cpus.data() != job.cpus.data() || member->cpus.size() != job.cpus.size();
    if (member->has_moved || !member->team || member->team->size() != job.threads)
      member->team.emplace(job.threads, 0, Team::Threads::own);
    member++->cpus = job.cpus;
  }
  const Monitor::Lock lock = shared_->monitor.lock();
  member = members.begin();
  for (const Job& job : jobs) member++->job = &job;
  shared_->busy = jobs.size();
  shared_->monitor.notify();
}

bool Crew::join(Monitor::Deadline deadline) {
  if (!own()) return true;
  Monitor::Lock lock = shared_->monitor.lock();
  return shared_->monitor.wait(lock, [&] { return shared_->busy == 0; }, deadline);
}

}  // namespace kiln::loader
