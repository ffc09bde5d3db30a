#pragma once

#include <algorithm>

#include "kiln/exec_format/container.h"
#include "kiln/target/cpu.h"

namespace kiln {

/// Rounds sizes up to what the loader maps, on the system with the largest pages that a file can run on.
class Pages {
 public:
  explicit Pages(std::span<const Cpu* const> cpus = {}) {
    // Linux on Arm is built for pages of 4, 16 or 64 KiB.
    if (std::ranges::count(cpus, "aarch64", &Cpu::architecture) > 0) bytes_ = 64 << 10;
  }

  int64_t mapped(int64_t bytes) const {
    return static_cast<int64_t>(exec_format::mapped_bytes(std::max<int64_t>(bytes, 1), bytes_));
  }
  /// A late size grows by doubling, and so may reach into one more huge page.
  int64_t mapped_by_doubling(int64_t bytes) const {
    return std::min<int64_t>(mapped(2 * bytes), mapped(bytes) + exec_format::huge_page_bytes);
  }

 private:
  uint64_t bytes_ = exec_format::segment_alignment;
};

}  // namespace kiln
