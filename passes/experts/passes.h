// A mixture of experts multiplies each row by the matrix that an index chooses. These two passes make that a
// loop over the chosen matrices. Between them the loop's body is an ordinary product with all the experts
// side by side, of which a slice is kept, so the passes that round and pack weights need know nothing of
// experts.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// Sorts the rows by their experts, and gives each expert that has any a trip of a loop.
bool route_experts(Graph& graph);
/// Where only some whole panels of a product's columns are used, reads only their weights.
bool narrow_products(Graph& graph);

}  // namespace kiln
