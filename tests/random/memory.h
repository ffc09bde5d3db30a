// Random graphs and options that bring out the memory passes.
#pragma once

#include "kiln/compiler/options/options.h"
#include "kiln/random/sampler.h"
#include "kiln/schema/executable_generated.h"

namespace kiln::random {

/// Layers with weights large enough to slice, tensors that stay live for long, and state.
Sample make_network(uint64_t seed);

/// The sample with each free dimension bounded by the largest value that it takes.
Sample with_bounds(const Sample& sample);

/// As the error for a budget of one byte names it.
int64_t smallest_budget(const Module& module, CompileOptions options);

/// A scheduler, the switches, and mostly a budget, between the smallest that works and one that needs no
/// measures.
CompileOptions draw_memory_options(const Module& module, uint64_t seed, const std::string& target = "host");

/// Throws unless what the steps need at the dimensions' bounds is counted in a total that meets the budget.
void expect_within_budget(const fb::ExecutableT& description);

}  // namespace kiln::random
