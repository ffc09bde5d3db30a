// Matching small patterns of nodes.
#pragma once

#include "kiln/ir/graph.h"
#include "kiln/ir/primitives/elementwise.h"

namespace kiln {

bool is_call(const Value* value, Fn fn);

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
