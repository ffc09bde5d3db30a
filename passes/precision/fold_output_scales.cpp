// Between two products, a quantised model scales integers, adds them up, and divides by the next scale before
// it rounds. Dividing the constants instead leaves one multiplication for each term, as in ONNX's QLinear
// ops.

#include <algorithm>
#include <cmath>

#include "kiln/ir/primitives/windows.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/precision/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// Whole and dyadic scales may give exact ties, which a rounded quotient would move.
bool is_short(double number) {
  constexpr int few_digits = 12;
  int exponent = 0;
  const double digits = std::ldexp(std::frexp(number, &exponent), few_digits);
  return digits == std::floor(digits);
}

/// Whether a rounded number only gets a zero point and is then cast to a byte.
bool ends_in_bytes(const Value* rounded) {
  const Node* user = rounded->only_user();
  if (user && user->as<Elementwise>() && user->as<Elementwise>()->fn == Fn::add)
    user = user->result()->only_user();
  return user && user->as<Cast>() && size_of(user->result()->dtype()) == 1;
}

class Division {
 public:
  Division(const Builder& build, double divisor) : build_(build), divisor_(divisor) {}

  /// `value / divisor`, if `value` is built from scaled integers and constants alone. Otherwise null.
  Value* of(Value* value, int depth = 0) const {
    constexpr int deepest = 4;
    if (before_broadcast(value)->made_by<Constant>()) return depth > 0 ? of_constant(value) : nullptr;
    if (is_call(value, Fn::mul) && is_integer_as_float(value->operand(0))) {
      Value* scale =
          before_broadcast(value->operand(1))->made_by<Constant>() ? of_constant(value->operand(1)) : nullptr;
      return scale ? build_.add(Fn::mul, {value->operand(0), scale}) : nullptr;
    }
    const bool scales_evenly = is_call(value, Fn::add) || is_call(value, Fn::max) || is_call(value, Fn::min);
    if (depth == deepest || !value->only_user() || !(scales_evenly || value->made_by<Reshape>()))
      return nullptr;
    Values operands;
    for (Value* operand : value->producer()->operands())
      if (!operands.emplace_back(of(operand, depth + 1))) return nullptr;
    return build_.add(value->producer()->op(), operands);
  }

 private:
  static bool is_integer_as_float(const Value* value) {
    if (value->made_by<Conv>()) return is_integer_as_float(value->operand(0)) && is_whole(value->operand(1));
    return value->made_by<Cast>() && is_integer(value->operand(0)->dtype());
  }

  static bool is_whole(const Value* weights) {
    const auto numbers = known_array(weights);
    return numbers &&
           std::ranges::all_of(numbers->values<double>(), [](double x) { return x == std::floor(x); });
  }

  Value* of_constant(Value* repeated) const {
    const Array constant = before_broadcast(repeated)->made_by<Constant>()->value.array();
    std::vector<double> numbers = constant.values<double>();
    for (double& number : numbers) {
      const auto quotient = static_cast<float>(number / divisor_);
      const bool is_exact = quotient * divisor_ == number;
      if (!is_exact && (!std::isnormal(quotient) || (is_short(number) && is_short(divisor_)))) return nullptr;
      number = quotient;
    }
    return build_.broadcast(build_.constant(Array::of(DType::f32, constant.shape(), numbers)),
                            repeated->shape());
  }

  const Builder& build_;
  double divisor_;
};

}  // namespace

bool fold_output_scales(Graph& graph) {
  const bool changed = rewrite(graph, [](const Builder& build, const Node& node) -> Value* {
    const Value* steps = node.result();
    const Node* user = steps->only_user();
    if (!is_call(steps, Fn::div) || steps->dtype() != DType::f32 || !user || user->results().size() != 1 ||
        !is_call(user->result(), Fn::round) || !ends_in_bytes(user->result()))
      return nullptr;
    const auto scale = known_number(node.operand(1));
    return scale && *scale > 0 && std::isnormal(*scale) ? Division(build, *scale).of(node.operand(0))
                                                        : nullptr;
  });
  remove_dead_code(graph);
  return changed;
}

}  // namespace kiln
