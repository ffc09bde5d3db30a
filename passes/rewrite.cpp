#include "kiln/passes/rewrite.h"

#include <cmath>

namespace kiln {

bool rewrite(Graph& graph, const Rule& rule) {
  bool changed = false;
  for (const Node* node : graph.snapshot()) {
    if (node->is_erased() || node->results().size() != 1 || node->result()->use_count() == 0) continue;
    Value* replacement = rule(Builder(graph, *node), *node);
    if (!replacement || replacement == node->result()) continue;
    // Sizes that are equal only by a run-time check may be spelled differently.
    graph.replace(node->result(), Builder(graph, *node).reshape(replacement, node->result()->shape()));
    changed = true;
  }
  return changed;
}

bool is_free(const Op& op) {
  return is_view(op) || op.as<Constant>() || op.as<Iota>() || unpacks(op) || op.kind() == OpKind::table;
}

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
