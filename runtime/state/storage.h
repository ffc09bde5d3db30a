#pragma once

#include <cstdint>

namespace kiln::loader {

/// Where some state lies: a variable in memory, or a remote buffer.
struct Storage {
  bool is_remote = false;
  uint32_t index = 0;
};

}  // namespace kiln::loader
