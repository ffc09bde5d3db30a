#pragma once

#include "kiln/tools/bench/profile.h"

namespace kiln::tools {

/// Totals by family, and the costliest kernels, each against the limit that it comes nearest to. This
/// measures those limits, which takes a moment. A GPU's are not known, and `threads` is then 0.
void print_totals(const Profile& profile, int threads);

/// Every step, in the order in which they run.
void print_steps(const Profile& profile);
Json profile_json(const Profile& profile);

}  // namespace kiln::tools
