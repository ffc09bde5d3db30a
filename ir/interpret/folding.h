// What is known about values at compile time.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// The `constant` or `dims` that gives a node's one result, if it follows from constants and dimensions.
/// Nothing where that would store far more than the operands do, as for a broadcast, or would take memory or
/// time out of proportion to the model's own constants. An integer division by zero is left to fail in the
/// run, and one by a size that may be 0 leaves a check in `graph`, which holds the node.
std::optional<Op> fold(Graph& graph, const Node& node);

/// The value of a constant, or of a fixed-size view or iota that `fold` leaves for being too large. Its
/// `array` may be of any size.
std::optional<Literal> known_literal(const Value* value);

/// The elements of such a value, unless computing them would take far more than the constants behind it hold.
std::optional<Array> known_array(const Value* value);

/// The scalar that a value repeats, if it is a one-element constant or a view of one.
std::optional<Array> known_scalar(const Value* value);

bool has_static_attributes(const Op& op);
/// The one result of an op whose attributes are static.
Array evaluate_node(const Op& op, std::vector<Array> operands, const TensorType& type);

/// The value beneath any chain of reshapes, transposes, broadcasts, slices and views.
const Value* strip_views(const Value* value);

}  // namespace kiln
