#include <algorithm>
#include <cmath>

#include "kiln/ir/analysis/failure.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// Whether `fn(x, operand)` is `x` for every x. Adding a positive zero is not: it changes a negative one.
bool is_neutral(Fn fn, const Value* operand) {
  const auto scalar = known_scalar(operand);
  if (!scalar) return false;
  const double number = scalar->values<double>()[0];
  switch (fn) {
    case Fn::add: return number == 0 && (std::signbit(number) || !is_float(operand->dtype()));
    case Fn::sub: return number == 0 && !std::signbit(number);
    case Fn::mul:
    case Fn::div:
    case Fn::pow: return number == 1;
    case Fn::bit_and: return number != 0 && operand->dtype() == DType::boolean;
    case Fn::bit_or:
    case Fn::bit_xor: return number == 0;
    default: return false;
  }
}

bool commutes(Fn fn) {
  return fn == Fn::add || fn == Fn::mul || fn == Fn::bit_and || fn == Fn::bit_or || fn == Fn::bit_xor;
}

/// Any other would make 41 / 41 less than 1, which a floor or a comparison turns into a wrong answer.
bool has_exact_reciprocal(double number) {
  int exponent = 0;
  return std::abs(std::frexp(number, &exponent)) == 0.5 && std::isnormal(static_cast<float>(1 / number));
}

Value* simplify_by_number(const Builder& build, Fn fn, Value* x, double number) {
  if (fn == Fn::div && !is_half(x->dtype()) && has_exact_reciprocal(number))
    return build.add(Fn::mul, {x, build.filled(x->type(), 1 / number)});
  if (fn != Fn::pow) return nullptr;
  if (number == 2) return build.add(Fn::mul, {x, x});
  if (number == 3) return build.add(Fn::mul, {build.add(Fn::mul, {x, x}), x});
  return number == -1 ? build.add(Fn::div, {build.filled(x->type(), 1), x}) : nullptr;
}

Value* simplify_call(const Builder& build, Fn fn, const Values& operands) {
  Value* a = operands.front();
  Value* b = operands.back();
  if (fn == Fn::neg || fn == Fn::bit_not) return is_call(a, fn) ? a->operand(0) : nullptr;
  if (fn == Fn::select) {
    const auto condition = known_scalar(a);
    return condition ? operands[condition->values<int64_t>()[0] != 0 ? 1 : 2] : nullptr;
  }
  if (operands.size() != 2) return nullptr;
  if (is_neutral(fn, b)) return a;
  if (commutes(fn) && is_neutral(fn, a)) return b;
  const auto number = known_number(b);
  return number ? simplify_by_number(build, fn, a, *number) : nullptr;
}

Value* simplify_cast(const Builder& build, Value* x, DType to) {
  if (x->dtype() == to) return x;
  if (!x->made_by<Cast>()) return nullptr;
  const DType from = x->operand(0)->dtype();
  // An integer that has become a float saturates where it would have wrapped.
  const bool keeps_meaning = is_float(from) == is_float(x->dtype()) || is_float(to) || to == from;
  return widens(from, x->dtype()) && keeps_meaning ? build.cast(x->operand(0), to) : nullptr;
}

/// Computes at the smallest shape that all operands are broadcast from.
Value* compute_before_broadcast(const Builder& build, const Node& node) {
  const Shape& full = node.result()->shape();
  Shape shape = full;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    if (std::ranges::all_of(node.operands(),
                            [&](Value* x) { return before_broadcast(x)->shape()[axis] == 1; }))
      shape[axis] = 1;
  // Where there is no element, nothing is divided, and so nothing may fail.
  if (shape == full || (may_divide_by_zero(node) && !provably_at_most(1, product(full)))) return nullptr;
  Values operands;
  for (Value* operand : node.operands())
    operands.push_back(build.broadcast(before_broadcast(operand), shape));
  return build.broadcast(build.add(node.op(), operands), full);
}

Value* simplify(const Builder& build, const Node& node) {
  if (!is_pointwise(node.op())) return nullptr;
  Value* simpler = nullptr;
  if (const auto* cast = node.as<Cast>()) simpler = simplify_cast(build, node.operand(0), cast->to);
  if (const auto* call = node.as<Elementwise>()) simpler = simplify_call(build, call->fn, node.operands());
  return simpler ? simpler : compute_before_broadcast(build, node);
}

}  // namespace

bool simplify_arithmetic(Graph& graph) { return rewrite(graph, simplify); }

}  // namespace kiln
