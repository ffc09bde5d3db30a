// One thread that cancels the runs which outlast their deadlines.
#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "kiln/runtime.hpp"

namespace server {

using Clock = std::chrono::steady_clock;

class Watchdog {
 public:
  /// Covers a context for as long as it lives.
  class Watch {
   public:
    Watch(Watchdog& watchdog, kiln::runtime::Context& context, Clock::time_point deadline);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

   private:
    friend Watchdog;

    Watchdog& watchdog_;
    kiln::runtime::Context& context_;
    const Clock::time_point deadline_;
  };

 private:
  void patrol(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any has_earlier_alarm_;
  std::list<const Watch*> watches_;
  Clock::time_point alarm_ = Clock::time_point::max();
  std::jthread thread_{[this](const std::stop_token& stop) { patrol(stop); }};
};

}  // namespace server
