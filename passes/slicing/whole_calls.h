// Where whole calls are independent along a dimension, a loop can run the whole graph on a part of the call.
// That takes the model's own loops and branches along, which no region does.
#pragma once

#include "kiln/passes/slicing/largest_sizes.h"

namespace kiln::slicing {

/// The most positions of `dimension` at which the graph is estimated to keep within the ceiling, and at least
/// one.
int64_t positions_within(const Graph& graph, Dim dimension, const LargestSizes& sizes, double ceiling);

/// Nothing if the size of an output depends on data. `name` is that of the loop's index.
std::optional<Graph> in_parts_of_calls(const Graph& graph, Dim dimension, int64_t positions,
                                       const std::string& name);

}  // namespace kiln::slicing
