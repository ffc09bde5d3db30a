#include "kiln/runtime/threads.h"

#include <sched.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

namespace kiln::loader {

void keep_off_this_core(pthread_t thread, bool is_lasting) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(sched_getcpu(), &others);
  pthread_setaffinity_np(thread, sizeof others, &others);
  if (!is_lasting) pthread_setaffinity_np(thread, sizeof allowed, &allowed);
}

std::optional<pthread_t> start_thread(const char* name, void* (*main)(void*), void* argument) {
  // The thread inherits this mask. The application's crash handlers should still see a fault.
  sigset_t blocked, previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  pthread_t thread{};
  const bool has_started = pthread_create(&thread, nullptr, main, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (!has_started) return std::nullopt;
  pthread_setname_np(thread, name);
  // Linux may queue a new thread behind its creator for milliseconds while other cores idle, which is longer
  // than a whole load.
  keep_off_this_core(thread, /*is_lasting=*/false);
  return thread;
}

uint64_t fork_count() {
  static std::atomic<uint64_t> count = 0;
  [[maybe_unused]] static const int registered = pthread_atfork([] { ++count; }, nullptr, nullptr);
  return count;
}

pid_t this_process() {
  static pid_t process = 0;
  [[maybe_unused]] static const int registered =
      (process = getpid(), pthread_atfork(nullptr, nullptr, [] { process = getpid(); }));
  return process;
}

}  // namespace kiln::loader
