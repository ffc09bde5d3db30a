#include "kiln/python/native/context_pool.h"

#include "kiln/exec_format/fields.h"
#include "kiln/os/forks.h"
#include "kiln/python/native/gil.h"
#include "kiln/runtime/api/internal.h"
#include "kiln/runtime/state/state_use.h"

namespace kiln::python {
namespace {

namespace nb = nanobind;
using exec_format::or_empty;

/// Another thread may have got the signal, and then nothing interrupts the wait.
constexpr PY_TIMEOUT_T longest_wait_in_microseconds = 100'000;

bool needs_turns(const fb::Executable& file) {
  return or_empty(file.variables()).size() > (loader::find_random_counter(file) ? 1 : 0) ||
         or_empty(file.remote_buffers()).size() > 0;
}

}  // namespace

ContextPool::ContextPool(std::shared_ptr<const runtime::Executable> executable, int threads, bool mpi)
    : executable_(std::move(executable)),
      options_{.threads = threads, .mpi = mpi},
      can_repeat_runs_(!mpi && or_empty(description(*executable_).functions()).size() == 0),
      turn_(nullptr, PyThread_free_lock),
      last_taker_(this_process()),
      first_(&idle_.emplace_back(*executable_, options_)) {
  if (!mpi && !needs_turns(description(*executable_))) return;
  turn_.reset(PyThread_allocate_lock());
  if (!turn_) throw std::bad_alloc();
}

void ContextPool::wait_for_turn(bool hears_signals) {
  for (bool has_turn = PyThread_acquire_lock(turn_.get(), NOWAIT_LOCK) != 0; !has_turn;) {
    if (last_taker_ != this_process())
      throw runtime::Error(KILN_SYSTEM_ERROR,
                           "another thread was using this model's variables when the process was forked; "
                           "new_context() gives fresh ones");
    if (hears_signals && PyErr_CheckSignals() != 0) throw nb::python_error();
    const GilReleased unlocked;
    has_turn = PyThread_acquire_lock_timed(turn_.get(), longest_wait_in_microseconds, 1) == PY_LOCK_ACQUIRED;
  }
  last_taker_ = this_process();
}

ContextPool::Lease::Lease(ContextPool& pool, bool hears_signals) : pool_(pool), process_(this_process()) {
  if (pool.is_shared()) pool.wait_for_turn(hears_signals);
  if (!pool.idle_.empty())
    held_.splice(held_.begin(), pool.idle_, pool.idle_.begin());
  else
    held_.emplace_back(*pool.executable_, pool.options_).share_random_counter(*pool.first_);
}

ContextPool::Lease::~Lease() {
  std::list<runtime::Context>& home =
      pool_.is_shared() || process_ == this_process() ? pool_.idle_ : pool_.inherited_;
  home.splice(home.begin(), held_);
  if (pool_.is_shared()) PyThread_release_lock(pool_.turn_.get());
}

}  // namespace kiln::python
