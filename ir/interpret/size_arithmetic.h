// Exporters compute sizes on small tensors. This does the same arithmetic on dimensions, while compiling.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// The `constant` or `dims` that gives a node's one result, if that is a small integer tensor that follows
/// from dimensions. A division by a size that may be 0 leaves a check in `graph`, which holds the node.
std::optional<Op> fold_dims(Graph& graph, const Node& node);

/// The elements of a small integer tensor that has been folded.
std::optional<Shape> known_dims(const Value* value);

/// 1 where a bool scalar is true and 0 where it is false, if that follows from dimensions alone.
std::optional<Dim> known_truth(const Value* condition);

}  // namespace kiln
