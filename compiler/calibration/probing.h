#pragma once

#include "kiln/compiler/calibration/candidates.h"
#include "kiln/compiler/calibration/reference.h"

namespace kiln {

/// Gives each candidate its error and its cost, by trying it alone on a few samples. A product that those do
/// not test is left with f32.
void probe(Candidates& candidates, const runtime::Executable& switchboard, const Reference& reference,
           double bound, const std::function<void(double done)>& report);

}  // namespace kiln
