#include "kiln/os/forks.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>

namespace kiln {

ProcessId this_process() {
  static ProcessId process = [] {
    on_each_fork({.in_child = [] { process = getpid(); }});
    return getpid();
  }();
  return process;
}

uint64_t fork_count() {
  static std::atomic<uint64_t> count = 0;
  [[maybe_unused]] static const bool is_counting = (on_each_fork({.before = [] { ++count; }}), true);
  return count;
}

void on_each_fork(ForkHandlers handlers) {
  pthread_atfork(handlers.before, handlers.in_parent, handlers.in_child);
}

}  // namespace kiln
