// A forked child has the loader's objects but none of its threads, so it must be able to tell that it is one.
#pragma once

#include <cstdint>

namespace kiln {

using ProcessId = int;

/// As getpid, without a system call.
ProcessId this_process();

/// Rises with each fork after the first call, in the parent as in the child.
uint64_t fork_count();

/// Functions for every later fork to call. Each may be null.
struct ForkHandlers {
  void (*before)() = nullptr;
  void (*in_parent)() = nullptr;
  void (*in_child)() = nullptr;
};
void on_each_fork(ForkHandlers handlers);

}  // namespace kiln
