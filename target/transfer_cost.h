// What moving data between memory and files costs, in the cycles of cost_model.h.
#pragma once

#include <cstdint>

namespace kiln {

/// A system call and its share of a checksum block.
inline constexpr double cycles_per_transfer = 8000;

/// Between what the page cache and a fast disk give, since either may serve the read.
inline constexpr double cycles_per_loaded_byte = 1, cycles_per_stored_byte = 2;

inline double load_cycles(int64_t bytes) {
  return cycles_per_transfer + cycles_per_loaded_byte * static_cast<double>(bytes);
}
inline double store_cycles(int64_t bytes) {
  return cycles_per_transfer + cycles_per_stored_byte * static_cast<double>(bytes);
}

/// How much of that still holds up the kernels when an IO worker does it.
inline constexpr double unhidden_share = 0.25;

}  // namespace kiln
