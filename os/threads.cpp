#include "kiln/os/threads.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

namespace kiln {

int this_core() { return sched_getcpu(); }

void yield_core() { sched_yield(); }

void keep_to_cores(std::span<const int> cpus) {
  cpu_set_t set{};
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  sched_setaffinity(0, sizeof set, &set);
}

void keep_off_this_core(Thread thread, bool is_lasting) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t others = allowed;
  CPU_CLR(this_core(), &others);
  pthread_setaffinity_np(thread, sizeof others, &others);
  if (!is_lasting) pthread_setaffinity_np(thread, sizeof allowed, &allowed);
}

std::optional<Thread> start_thread(const char* name, void* (*main)(void*), void* argument) {
  // The thread inherits this mask. The application's crash handlers should still see a fault.
  sigset_t blocked, previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  Thread thread{};
  const bool has_started = pthread_create(&thread, nullptr, main, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (!has_started) return std::nullopt;
  pthread_setname_np(thread, name);
  // Linux may queue a new thread behind its creator for milliseconds while other cores idle, which is longer
  // than a whole load.
  keep_off_this_core(thread, /*is_lasting=*/false);
  return thread;
}

void join_thread(Thread thread) { pthread_join(thread, nullptr); }

void sleep_if_equal(const void* word, uint32_t value) {
  syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, nullptr);
}

void wake_sleeper(const void* word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1); }

}  // namespace kiln
