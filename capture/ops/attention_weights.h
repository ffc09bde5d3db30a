// What the kernel of `attention` never stores, step by step: for dropout and for gradients.
#pragma once

#include "kiln/capture/tensor.h"
#include "kiln/ir/primitives/products.h"

namespace kiln::ops {

/// The scaled and capped products of queries and keys.
Tensor attention_scores(const Attention& op, const Tensors& operands);
/// Those of the keys, and then that of the sink if there is one.
Tensor attention_weights(const Attention& op, const Tensors& operands);

}  // namespace kiln::ops
