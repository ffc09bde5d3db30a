#pragma once

#include "kiln/ir/builder.h"
#include "kiln/target/targets.h"

namespace kiln {

/// Gives [points, patches, columns] from [points, patches, inputs] and [points, inputs, columns].
using ProductOfPatches = std::function<Value*(Value* patches, Value* filter)>;

/// A 3x3 convolution as transforms around a batched product, which is an f32 matmul unless `multiply` is
/// given. Null for any other node, and where the direct method is faster or the filter does not suit.
Value* convolve_by_patches(const Builder& build, const Node& node, const Targets& targets,
                           const ProductOfPatches& multiply = nullptr);

}  // namespace kiln
