#include "kiln/ir/interpret/size_arithmetic.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kiln/ir/analysis/failure.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/elementwise.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/rows.h"

namespace kiln {
namespace {

constexpr int64_t most_elements = 64;
/// Floats hold halves, quarters and so on down to this exactly, beside the whole part of any usual size.
constexpr int64_t finest_step = 256;

/// An element: an integer, a truth value as 0 or 1, or a float.
struct Fraction {
  Dim numerator;
  Dim denominator = 1;

  /// Any other float has been rounded. That never carries it past a whole number, but computing on could.
  bool is_exact() const { return denominator.is_constant() && finest_step % denominator.constant() == 0; }
};
using Fractions = std::vector<Fraction>;

Dim truncated(Dim a, Dim b) {
  return provably_at_most(0, a) ? floor_div(a, b) : floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
}

Dim is_less(Dim a, Dim b) {
  if (provably_at_most(b, a)) return 0;
  return provably_at_most(a, b) && provably_different(a, b) ? 1 : min(max(b - a, 0), 1);
}

Dim differs(Dim a, Dim b) { return provably_different(a, b) ? 1 : is_less(a, b) + is_less(b, a); }

std::optional<Dim> apply_to_integers(Fn fn, Dim a, Dim b) {
  const bool can_divide =
      (fn == Fn::div || fn == Fn::rem) && provably_at_most(0, b) && !provably_at_most(b, 0);
  switch (fn) {
    case Fn::neg: return -a;
    case Fn::abs: return max(a, -a);
    case Fn::add: return a + b;
    case Fn::sub: return a - b;
    case Fn::mul: return a * b;
    case Fn::div: return can_divide ? std::optional(truncated(a, b)) : std::nullopt;
    case Fn::rem: return can_divide ? std::optional(a - truncated(a, b) * b) : std::nullopt;
    case Fn::min: return min(a, b);
    case Fn::max: return max(a, b);
    case Fn::equal: return 1 - differs(a, b);
    case Fn::not_equal: return differs(a, b);
    case Fn::less: return is_less(a, b);
    case Fn::less_equal: return 1 - is_less(b, a);
    default: return std::nullopt;
  }
}

std::optional<Dim> apply_to_truths(Fn fn, Dim a, Dim b) {
  switch (fn) {
    case Fn::bit_not: return 1 - a;
    case Fn::bit_and: return min(a, b);
    case Fn::bit_or: return max(a, b);
    case Fn::bit_xor: return differs(a, b);
    default: return info(fn).gives_bool ? apply_to_integers(fn, a, b) : std::nullopt;
  }
}

std::optional<Fraction> apply_to_floats(Fn fn, const Fraction& a, const Fraction& b) {
  if (fn == Fn::floor) return Fraction{floor_div(a.numerator, a.denominator)};
  if (fn == Fn::ceil) return Fraction{ceil_div(a.numerator, a.denominator)};
  if (fn == Fn::neg) return Fraction{-a.numerator, a.denominator};
  if (!a.is_exact() || !b.is_exact() || fn == Fn::rem) return std::nullopt;
  if (fn == Fn::mul) {
    const Fraction product{a.numerator * b.numerator, a.denominator * b.denominator};
    return product.is_exact() ? std::optional(product) : std::nullopt;
  }
  const Dim common = max(a.denominator, b.denominator), left = a.numerator * floor_div(common, a.denominator),
            right = b.numerator * floor_div(common, b.denominator);
  if (fn == Fn::div) return provably_at_most(1, right) ? std::optional(Fraction{left, right}) : std::nullopt;
  const auto result = apply_to_integers(fn, left, right);
  return result ? std::optional(Fraction{*result, info(fn).gives_bool ? 1 : common}) : std::nullopt;
}

std::optional<Fraction> apply(Fn fn, DType dtype, const Fraction& a, const Fraction& b) {
  if (is_float(dtype)) return apply_to_floats(fn, a, b);
  const auto result =
      (dtype == DType::boolean ? apply_to_truths : apply_to_integers)(fn, a.numerator, b.numerator);
  return result ? std::optional(Fraction{*result}) : std::nullopt;
}

std::optional<Fraction> choose(Dim condition, const Fraction& if_true, const Fraction& if_false) {
  if (condition.is_constant()) return condition == 0 ? if_false : if_true;
  // A negative number among sizes has a meaning of its own, such as "whatever is left".
  if (if_true.denominator != if_false.denominator ||
      !provably_at_most(0, min(if_true.numerator, if_false.numerator)))
    return std::nullopt;
  return Fraction{if_false.numerator + condition * (if_true.numerator - if_false.numerator),
                  if_true.denominator};
}

std::optional<Fraction> convert(const Fraction& x, DType from, DType to) {
  if (to == DType::boolean) return Fraction{differs(x.numerator, 0)};
  return is_float(to) || !is_float(from) ? x : Fraction{truncated(x.numerator, x.denominator)};
}

/// Runs a node that only moves elements on their positions, to see where each one goes.
std::optional<Fractions> move(const Node& node, const std::vector<Fractions>& operands) {
  Fractions pool;
  std::vector<Array> positions;
  for (size_t i = 0; i < operands.size(); ++i) {
    Ints values;
    for (const Fraction& element : operands[i]) {
      const bool is_index = node.as<Gather>() && i == 1;
      if (is_index && !element.numerator.is_constant()) return std::nullopt;
      values.push_back(is_index ? element.numerator.constant() : std::ssize(pool));
      pool.push_back(element);
    }
    positions.push_back(Array::of(DType::i64, evaluate(node.operand(i)->shape()), values));
  }
  return pick(pool,
              evaluate_node(node.op(), positions, {DType::i64, node.result()->shape()}).values<int64_t>());
}

std::optional<Fractions> compute(const Node& node, const std::vector<Fractions>& operands) {
  if (is_view(node.op()) || node.as<Concat>() || node.as<Gather>() || node.as<Pad>() || node.as<Update>())
    return has_static_attributes(node.op()) ? move(node, operands) : std::nullopt;
  if (operands.empty() || operands[0].empty()) return std::nullopt;
  const DType dtype = node.operand(0)->dtype();
  if (const auto* reduce = node.as<Reduce>(); reduce && node.result()->type().elements() == 1) {
    std::optional<Fraction> total = operands[0][0];
    for (const Fraction& next : part(operands[0], 1))
      if (total) total = apply(combiner(reduce->reduction), dtype, *total, next);
    return total ? std::optional(Fractions{*total}) : std::nullopt;
  }
  const auto* elementwise = node.as<Elementwise>();
  if (!elementwise && !node.as<Cast>()) return std::nullopt;
  Fractions results;
  for (size_t i = 0; i < operands[0].size(); ++i) {
    const Fraction &first = operands[0][i], &last = operands.back()[i];
    const auto result = !elementwise                    ? convert(first, dtype, node.result()->dtype())
                        : elementwise->fn == Fn::select ? choose(first.numerator, operands[1][i], last)
                                                        : apply(elementwise->fn, dtype, first, last);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

bool is_small(const Value* value) {
  return is_static(value->shape()) && value->type().elements().constant() <= most_elements;
}

bool may_hold_dims(const Value* value) {
  const DType dtype = value->dtype();
  return (dtype == DType::i64 || dtype == DType::i32 || dtype == DType::boolean) && is_small(value);
}

/// Integers are folded node by node. Floats and open conditions have no `dims`, so this looks back through
/// them.
class Reckoning {
 public:
  std::optional<Fractions> result_of(const Node& node) {
    std::vector<Fractions> operands;
    for (const Value* operand : node.operands()) {
      auto elements = elements_of(operand);
      if (!elements) return std::nullopt;
      operands.push_back(std::move(*elements));
    }
    try {
      return compute(node, operands);
    } catch (const Misfit&) {
      throw;
    } catch (const Error&) {
      return std::nullopt;  // A size overflows, where the model's own numbers wrap or are never chosen.
    }
  }

  std::optional<Fractions> elements_of(const Value* value) {
    Fractions elements;
    if (const auto dims = known_dims(value)) {
      for (const Dim size : *dims) elements.push_back({size});
      return elements;
    }
    const DType dtype = value->dtype();
    if ((dtype != DType::f32 && dtype != DType::f64 && dtype != DType::boolean) || !is_small(value))
      return std::nullopt;
    if (const auto array = known_array(value)) {
      for (const double number : array->values<double>()) {
        const double steps = number * finest_step;
        if (!(std::abs(steps) < 0x1p40) || steps != std::floor(steps)) return std::nullopt;
        const int64_t common = std::gcd(static_cast<int64_t>(steps), finest_step);
        elements.push_back({static_cast<int64_t>(steps) / common, finest_step / common});
      }
      return elements;
    }
    const Node* node = value->producer();
    return node && node->results().size() == 1 && nodes_left_-- > 0 ? result_of(*node) : std::nullopt;
  }

 private:
  int nodes_left_ = 128;
};

}  // namespace

std::optional<Op> fold_dims(Graph& graph, const Node& node) {
  const Value* result = node.result();
  if (!may_hold_dims(result)) return std::nullopt;
  const auto* given = node.as<Dims>();
  const auto elements = given ? Reckoning().elements_of(result) : Reckoning().result_of(node);
  if (!elements) return std::nullopt;
  Shape values;
  for (const Fraction& element : *elements) values.push_back(element.numerator);
  if (may_divide_by_zero(node)) {
    const Shape divisors = known_dims(node.operand(1)).value();
    for (const Dim divisor : divisors)
      graph.add_check({1, Check::Relation::at_most, divisor, "integer division by zero", node.source()});
  }
  const Ints shape = evaluate(result->shape());
  if (is_static(values)) return Constant{Array::of(result->dtype(), shape, evaluate(values))};
  if (given || result->dtype() == DType::boolean) return std::nullopt;
  return Dims{result->dtype(), shape, values};
}

std::optional<Shape> known_dims(const Value* value) {
  if (const auto* dims = value->made_by<Dims>()) return dims->values;
  const auto array = may_hold_dims(value) ? known_array(value) : std::nullopt;
  return array ? std::optional(to_shape(array->values<int64_t>())) : std::nullopt;
}

std::optional<Dim> known_truth(const Value* condition) {
  const auto elements = Reckoning().elements_of(condition);
  return elements ? std::optional(elements->front().numerator) : std::nullopt;
}

}  // namespace kiln
