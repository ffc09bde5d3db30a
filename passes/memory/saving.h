#pragma once

#include "kiln/ir/data/array.h"

namespace kiln {

/// Something that was done to save memory.
struct Saving {
  enum class Kind : uint8_t {
    streamed,
    streamed_in_slices,
    streamed_by_rows,
    variable,
    spilled,
    recomputed,
    sliced,
    spilled_in_slices,
  };

  Kind kind;
  std::string source;
  int64_t bytes;   // that need not stay in memory
  double cycles;   // that it adds to a run
  Literal weight;  // if it is streamed
};
using Savings = std::vector<Saving>;

}  // namespace kiln
