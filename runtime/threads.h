#pragma once

#include <pthread.h>
#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace kiln::loader {

/// Starts a thread that takes none of the application's signals. Nothing if the system has none to give.
std::optional<pthread_t> start_thread(const char* name, void* (*main)(void*), void* argument);

/// The same, for one that runs `object.serve()`.
template <class Object>
std::optional<pthread_t> start_serving(const char* name, Object& object) {
  const auto main = [](void* erased) -> void* {
    static_cast<Object*>(erased)->serve();
    return nullptr;
  };
  return start_thread(name, main, &object);
}

/// Moves a thread to another of the caller's cores, if there is one, for an instant or until further notice.
void keep_off_this_core(pthread_t thread, bool is_lasting);

/// Rises with each fork after the first call, in the parent as in the child.
uint64_t fork_count();

/// As getpid, without a system call.
pid_t this_process();

}  // namespace kiln::loader
