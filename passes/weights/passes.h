// Rewrites of packed, constant weights. None of them changes a result.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// Has products and lookups widen or dequantize their weights as they read them, where folding had done that.
bool keep_weights_narrow(Graph& graph);
/// Has a lookup read the panels of a product that uses the same table transposed, so that it is stored once.
bool share_tied_weights(Graph& graph);
/// Notes on each `unpack` of bytes how many neighbouring products can usually be summed in 16 bits.
bool find_narrow_sums(Graph& graph);

}  // namespace kiln
