#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <utility>

#include "kiln/os/cpu_count.h"
#include "kiln/server/base/log.h"
#include "kiln/server/base/memory_limit.h"
#include "kiln/server/base/settings.h"
#include "kiln/server/base/thread_pool.h"
#include "kiln/server/monitoring/monitor.h"

namespace kiln::server {

enum class Phase {
  serving,
  finishing,   ///< Clients are asked to connect elsewhere, but what they have sent is served.
  cancelling,  ///< The time for that is up.
};

/// What every part of the server shares.
struct Environment {
  explicit Environment(Settings given) : settings(std::move(given)), memory(settings.most_memory_bytes) {}

  /// For reading or writing a message. A short one is done at once, since handing it over would take longer.
  /// A long one goes to a helper, so that it holds up neither the other connections nor a model.
  void convert(size_t bytes, std::function<void()> task) {
    constexpr size_t longest_short_message = 32 << 10;
    bytes <= longest_short_message ? task() : helpers.post(std::move(task));
  }

  /// A client has not taken its answer in time. The call itself has been counted by then.
  void note_dropped_answer(const char* protocol, const std::string& peer) {
    ++monitor.dropped_answers;
    log.write(Level::warning, "answer_dropped", {{"protocol", protocol}, {"peer", peer}});
  }

  const Settings settings;
  const int cpus = available_cpus();
  Log log;
  MemoryLimit memory;
  Monitor monitor;
  std::atomic<Phase> phase = Phase::serving;
  ThreadPool helpers{std::clamp(cpus / 2, 2, 16)};
};

}  // namespace kiln::server
