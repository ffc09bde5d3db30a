#pragma once

#include "kiln/random/sampler.h"

namespace kiln::random {

/// A training step of two convolutions. It is smooth, since rounding could otherwise move a gradient across a
/// corner.
Sample make_training_sample();

}  // namespace kiln::random
