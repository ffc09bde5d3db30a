#pragma once

#include "kiln/random/sampler.h"

namespace kiln::random {

/// Nested control flow, sizes that depend on data, and variables, around integer arithmetic that is exact
/// however it is compiled. The same seed always gives the same sample.
Sample make_program(uint64_t seed);

/// Collectives between stages, on one input and to one output, for 1 to 4 replicas.
Sample make_collectives(uint64_t seed);
/// That sample with an infeed "x" and an outfeed "y" in the place of its input and its output.
Sample with_feeds(Sample sample);

/// The sample with its whole graph as the body of a call.
Sample behind_a_call(Sample sample);

}  // namespace kiln::random
