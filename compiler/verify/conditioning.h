// Some nodes magnify rounding: the difference of near numbers, the phase of a faint tone, the order of scores
// that tie. Two right computations then give different results, so no comparison can pass through them.
#pragma once

#include "kiln/compiler/verify/cross_check.h"

namespace kiln {

/// Interprets an entry again with noise of the size of f32's rounding. A value that this moves past its
/// tolerance is ill-conditioned, and the run goes on from the traced one, so what follows is judged by
/// itself.
Values find_ill_conditioned(const Module& module, size_t entry, const std::vector<Array>& inputs,
                            const Trace& trace, const Tolerances& tolerances);

}  // namespace kiln
