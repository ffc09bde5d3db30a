#pragma once

#include <pthread.h>

#include <cstdint>
#include <optional>
#include <span>

namespace kiln {

using Thread = pthread_t;

/// Starts a thread that takes none of the application's signals. Nothing if the system has none to give.
std::optional<Thread> start_thread(const char* name, void* (*main)(void*), void* argument);

/// The same, for one that runs `object.serve()`.
template <class Object>
std::optional<Thread> start_serving(const char* name, Object& object) {
  const auto main = [](void* erased) -> void* {
    static_cast<Object*>(erased)->serve();
    return nullptr;
  };
  return start_thread(name, main, &object);
}

void join_thread(Thread thread);

/// The number of the CPU that the caller is on.
int this_core();
/// Lets other threads have the caller's core.
void yield_core();
/// Confines the caller, and the threads that it starts from now on, to these CPUs.
void keep_to_cores(std::span<const int> cpus);
/// Moves a thread to another of the caller's cores, if there is one, for an instant or until further notice.
void keep_off_this_core(Thread thread, bool is_lasting);

/// A futex: sleeps if the 32-bit `word` holds `value`. It may wake for no reason.
void sleep_if_equal(const void* word, uint32_t value);
void wake_sleeper(const void* word);

}  // namespace kiln
