#include "kiln/ir/analysis/matching.h"

#include <cmath>

#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/movement.h"

namespace kiln {

bool is_call(const Value* value, Fn fn) {
  const auto* elementwise = value->made_by<Elementwise>();
  return elementwise && elementwise->fn == fn;
}

std::optional<double> known_number(const Value* value) {
  const auto scalar = is_float(value->dtype()) ? known_scalar(value) : std::nullopt;
  return scalar ? std::optional(scalar->values<double>()[0]) : std::nullopt;
}

bool is_about(std::optional<double> number, double expected) {
  return number && std::abs(*number - expected) <= 3e-7 * std::abs(expected);
}

std::optional<WithNumber> match_with_number(const Value* value, Fn fn) {
  if (!is_call(value, fn)) return std::nullopt;
  for (const size_t side : {1, 0})
    if (const auto number = known_number(value->operand(side)))
      return WithNumber{value->operand(1 - side), *number};
  return std::nullopt;
}

std::optional<WithNumber> match_scaled(const Value* value) {
  const auto divisor = is_call(value, Fn::div) ? known_number(value->operand(1)) : std::nullopt;
  return divisor ? WithNumber{value->operand(0), 1 / *divisor} : match_with_number(value, Fn::mul);
}

Value* before_reshapes(Value* value) {
  while (value->made_by<Reshape>()) value = value->operand(0);
  return value;
}

Value* before_broadcast(Value* value) { return value->made_by<Broadcast>() ? value->operand(0) : value; }

}  // namespace kiln
