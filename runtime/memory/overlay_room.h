#pragma once

#include "kiln/runtime/load/executable.h"

namespace kiln::loader {

/// Where a context holds the code of one overlay at a time.
class OverlayRoom {
 public:
  explicit OverlayRoom(const Executable& executable) : executable_(executable) {}

  void load(int overlay);
  /// Loads the kernel's overlay if another is here.
  kiln_kernel kernel(uint32_t index);

 private:
  const Executable& executable_;
  Buffer code_;
  int loaded_ = -1;
};

}  // namespace kiln::loader
