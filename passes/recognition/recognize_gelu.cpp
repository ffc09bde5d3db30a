#include <cmath>

#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// The `x` of `1 + erf(x / sqrt(2))`.
Value* match_doubled_cdf(const Value* value) {
  const auto shifted = match_with_number(value, Fn::add);
  if (!shifted || shifted->number != 1 || !is_call(shifted->other, Fn::erf)) return nullptr;
  const auto scaled = match_scaled(shifted->other->operand(0));
  return scaled && is_about(scaled->number, std::sqrt(0.5)) ? scaled->other : nullptr;
}

/// A half, `x` and the doubled CDF, multiplied in any order.
Value* recognize(const Builder& build, const Node& node) {
  if (!is_call(node.result(), Fn::mul) || node.result()->dtype() != DType::f32) return nullptr;
  for (const size_t side : {0, 1}) {
    const Value* inner = node.operand(side);
    if (!is_call(inner, Fn::mul)) continue;
    const Values factors{node.operand(1 - side), inner->operand(0), inner->operand(1)};
    for (size_t i = 0; i < 3; ++i) {
      Value* x = match_doubled_cdf(factors[i]);
      const Value* a = factors[(i + 1) % 3];
      const Value* b = factors[(i + 2) % 3];
      if ((a == x && known_number(b) == 0.5) || (b == x && known_number(a) == 0.5))
        return build.add(Fn::gelu, {x});
    }
  }
  return nullptr;
}

}  // namespace

bool recognize_gelu(Graph& graph) { return rewrite(graph, recognize); }

}  // namespace kiln
