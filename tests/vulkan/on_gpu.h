// Compiles for Vulkan and runs under Khronos's validation layers, whose first message fails the run.
#pragma once

#include <gmock/gmock.h>

#include "kiln/compiler/compile.h"
#include "kiln/random/sampler.h"

namespace kiln {

/// Whatever the options' targets, unless they name GPUs. The arena starts as NaNs.
runtime::Executable load_on_gpu(Module module, CompileOptions options = {},
                                const runtime::CustomOps& custom_ops = {});

/// Throws unless each run agrees with the interpreter, and gives the same bits a second time.
void compare_on_gpu(const random::Sample& sample, const CompileOptions& options = {});

/// Numbers from -1 to 1, or small integers, which follow from the type and the seed.
Array noise(DType dtype, const Ints& shape, uint64_t seed = 0);

}  // namespace kiln
