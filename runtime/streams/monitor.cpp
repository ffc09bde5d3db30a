#include "kiln/runtime/streams/monitor.h"

#include <utility>

#include "kiln/runtime/threads/spinning.h"

namespace kiln::loader {

void Monitor::notify() {
  for (Waiter* waiter = waiters_; waiter; waiter = waiter->next) {
    if (waiter->is_woken || !waiter->holds(waiter->condition)) continue;
    waiter->is_woken = true;
    waiter->wake.notify_one();
  }
}

bool Monitor::sleep(Lock& lock, Waiter& waiter, Deadline deadline) {
  using Clock = std::chrono::steady_clock;
  const auto is_woken = [&] { return waiter.is_woken.load(); };
  waiter.next = std::exchange(waiters_, &waiter);
  bool holds = false;
  while (!holds && !(deadline && Clock::now() >= *deadline)) {
    waiter.is_woken = false;
    if (spins_) {
      lock.unlock();
      spin_until(is_woken, spin_time);
      lock.lock();
    }
    if (deadline)
      waiter.wake.wait_until(lock, *deadline, is_woken);
    else
      waiter.wake.wait(lock, is_woken);
    holds = waiter.holds(waiter.condition);
  }
  Waiter** link = &waiters_;
  while (*link != &waiter) link = &(*link)->next;
  *link = waiter.next;
  return holds;
}

}  // namespace kiln::loader
