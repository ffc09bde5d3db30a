#include "kiln/ir/primitives/rows.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// The axes along which `value` is that reduction of `of`.
std::optional<Ints> axes_reduced(const Value* value, Reduction reduction, const Value* of) {
  const auto* reduce = value->made_by<Reduce>();
  if (!reduce || reduce->reduction != reduction || value->operand(0) != of) return std::nullopt;
  return reduce->axes;
}

/// Matches `total` as `sum(exp(shifted))`, where `shifted` is `x - max(x)`. Without that shift the model
/// would overflow where a softmax does not.
Value* softmax(const Builder& build, const Value* shifted, const Value* total, bool log) {
  const Value* powers = total->made_by<Reduce>() ? total->operand(0) : nullptr;
  if (!powers || !is_call(powers, Fn::exp) || powers->operand(0) != shifted || !is_call(shifted, Fn::sub))
    return nullptr;
  Value* x = shifted->operand(0);
  const auto axes = axes_reduced(total, Reduction::sum, powers);
  if (!axes || axes != axes_reduced(before_broadcast(shifted->operand(1)), Reduction::max, x)) return nullptr;
  return build.add(Softmax{*axes, log}, {x});
}

Value* recognize(const Builder& build, const Node& node) {
  if (is_call(node.result(), Fn::div) && is_call(node.operand(0), Fn::exp))
    return softmax(build, node.operand(0)->operand(0), before_broadcast(node.operand(1)), false);
  if (!is_call(node.result(), Fn::sub)) return nullptr;
  const Value* logarithm = before_broadcast(node.operand(1));
  return is_call(logarithm, Fn::log) ? softmax(build, node.operand(0), logarithm->operand(0), true) : nullptr;
}

}  // namespace

bool recognize_softmax(Graph& graph) { return rewrite(graph, recognize); }

}  // namespace kiln
