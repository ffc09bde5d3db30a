#pragma once

#include "kiln/ir/module.h"

namespace kiln {

/// Throws an Error that lists every node of a module of kernels which a GPU cannot run. Sizes are best
/// checked once a memory budget has cut large weights into slices.
void expect_gpu_can_run(const Module& kernels, bool checks_sizes);

}  // namespace kiln
