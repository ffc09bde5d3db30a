#pragma once

#include "kiln/passes/precision/affine.h"

namespace kiln {

/// The axes of a product's second operand that it sums over.
Ints depth_axes_of(const Node& node);
/// Whether the node is a matmul or convolution that kernels can run on bytes, with sums that cannot overflow.
bool has_exact_sums_of_bytes(const Node& node);
/// What such a node gives for these two, from a product of their bytes. It is f32 if they have scales.
Value* multiply_affine(const Builder& build, const Node& node, const Affine& input, const Affine& weights);

}  // namespace kiln
