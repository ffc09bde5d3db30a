#pragma once

#include <span>
#include <vector>

#include "kiln/schema/executable_generated.h"

namespace kiln::tools {

struct StepWork {
  int64_t flops = 0;  // over all trips of the counted loops around it
  int64_t scratch_bytes = 0;
};

/// For each step of a call with these dimensions. Sizes that depend on data count as 0, and a long loop is
/// judged by some of its trips.
std::vector<StepWork> work_of_steps(const fb::Entry& entry, std::span<const int64_t> dimensions);

}  // namespace kiln::tools
