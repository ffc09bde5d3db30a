// What the passes are written with.
#pragma once

#include "kiln/ir/builder.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/movement.h"

namespace kiln {

/// Gives what should replace a node's one result, or null to leave it.
using Rule = std::function<Value*(const Builder&, const Node&)>;

/// Offers each node to the rule once, producers first.
bool rewrite(Graph& graph, const Rule& rule);

bool is_call(const Value* value, Fn fn);

/// Whether kernels make its result in passing, so that storing that would be a loss.
bool is_free(const Op& op);

/// The number that a float tensor repeats.
std::optional<double> known_number(const Value* value);
/// Whether that number is `expected`, give or take the digits that an exporter drops.
bool is_about(std::optional<double> number, double expected);

struct WithNumber {
  Value* other;
  double number;
};
/// Matches `fn(other, number)` or `fn(number, other)`.
std::optional<WithNumber> match_with_number(const Value* value, Fn fn);
/// Matches a product with a number, or a division by one, whose reciprocal it then gives.
std::optional<WithNumber> match_scaled(const Value* value);

/// What a broadcast repeats; `value` itself if it is no broadcast.
Value* before_broadcast(Value* value);
Value* before_reshapes(Value* value);

}  // namespace kiln
