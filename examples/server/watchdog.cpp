#include "watchdog.h"

#include <algorithm>

namespace server {

Watchdog::Watch::Watch(Watchdog& watchdog, kiln::runtime::Context& context, Clock::time_point deadline)
    : watchdog_(watchdog), context_(context), deadline_(deadline) {
  const std::scoped_lock lock(watchdog.mutex_);
  watchdog.watches_.push_back(this);
  if (deadline >= watchdog.alarm_) return;
  watchdog.alarm_ = deadline;
  watchdog.has_earlier_alarm_.notify_one();
}

// The alarm stays set, so that runs which end in time wake the thread only once in each timeout.
Watchdog::Watch::~Watch() {
  const std::scoped_lock lock(watchdog_.mutex_);
  watchdog_.watches_.remove(this);
}

void Watchdog::patrol(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    Clock::time_point next = Clock::time_point::max();
    for (const Watch* watch : watches_) {
      if (watch->deadline_ <= Clock::now())
        watch->context_.cancel();
      else
        next = std::min(next, watch->deadline_);
    }
    alarm_ = next;
    has_earlier_alarm_.wait_until(lock, stop, next, [&] { return alarm_ < next; });
  }
}

}  // namespace server
