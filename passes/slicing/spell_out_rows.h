#pragma once

#include "kiln/passes/slicing/largest_sizes.h"

namespace kiln::slicing {

/// Whether it is a `normalize` or a `softmax` that is likely to work on a whole image or signal, rather than
/// on the channels of each position.
bool spans_positions(const Node& node, const LargestSizes& sizes);

/// Writes the chosen ones of those as reductions and pointwise nodes, which can be sliced along
/// the axes that it works on.
bool spell_out_rows(Graph& graph, const std::function<bool(const Node&)>& is_chosen);

}  // namespace kiln::slicing
