#include "kiln/ir/primitives/rows.h"
#include "kiln/passes/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

struct Mean {
  Value* of;
  Ints axes;
};

std::optional<Mean> match_mean(const Value* value) {
  const auto scaled = match_scaled(value);
  if (!scaled) return std::nullopt;
  const Value* sum = scaled->other;
  const auto* reduce = sum->made_by<Reduce>();
  if (!reduce || reduce->reduction != Reduction::sum) return std::nullopt;
  const Dim count = product(pick(sum->operand(0)->shape(), reduce->axes));
  if (!count.is_constant() || !is_about(1 / scaled->number, count.constant())) return std::nullopt;
  return Mean{sum->operand(0), reduce->axes};
}

/// Matches `root` as `sqrt(mean(d * d) + epsilon)`, where `d` may itself be `x - mean(x)`.
Value* normalize(const Builder& build, Value* d, const Value* root) {
  const auto shifted = is_call(root, Fn::sqrt) ? match_with_number(root->operand(0), Fn::add) : std::nullopt;
  const auto variance = shifted ? match_mean(shifted->other) : std::nullopt;
  if (!variance || !is_call(variance->of, Fn::mul) || variance->of->producer()->operands() != Values{d, d})
    return nullptr;
  const auto mean = is_call(d, Fn::sub) ? match_mean(before_broadcast(d->operand(1))) : std::nullopt;
  const bool is_centred = mean && mean->of == d->operand(0) && mean->axes == variance->axes;
  return build.add(Normalize{variance->axes, shifted->number, is_centred}, {is_centred ? mean->of : d});
}

Value* recognize(const Builder& build, const Node& node) {
  if (is_call(node.result(), Fn::div))
    return normalize(build, node.operand(0), before_broadcast(node.operand(1)));
  if (!is_call(node.result(), Fn::mul)) return nullptr;
  for (const size_t side : {0, 1}) {
    const Value* factor = before_broadcast(node.operand(1 - side));
    if (!is_call(factor, Fn::div) || known_number(factor->operand(0)) != 1) continue;
    if (Value* normalized = normalize(build, node.operand(side), factor->operand(1))) return normalized;
  }
  return nullptr;
}

}  // namespace

bool recognize_norms(Graph& graph) { return rewrite(graph, recognize); }

}  // namespace kiln
