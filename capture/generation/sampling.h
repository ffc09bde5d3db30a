#pragma once

#include "kiln/capture/capture.h"

namespace kiln::generation {

/// Adds the entry point `sample`, which draws a token from its logits.
void add_sampling(Capture& capture, Dim vocabulary);

}  // namespace kiln::generation
