#include <cmath>

#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/rows.h"
#include "kiln/passes/attention/passes.h"
#include "kiln/passes/rewrite.h"

namespace kiln {
namespace {

/// Steps back over a reshape that only regroups the batch axes.
Value* same_matrices(Value* value) {
  const bool regroups = value->made_by<Reshape>() && value->operand(0)->rank() >= 2 &&
                        part(value->shape(), -2) == part(value->operand(0)->shape(), -2) &&
                        value->operand(0)->only_user();
  return regroups ? value->operand(0) : value;
}

/// Steps back over a cast between f32 and a half type. Attention works in f32 on either.
Value* uncast(Value* value) {
  if (!value->made_by<Cast>() || !value->operand(0)->only_user()) return value;
  const DType from = value->operand(0)->dtype(), to = value->dtype();
  return (is_half(from) && to == DType::f32) || (from == DType::f32 && is_half(to)) ? value->operand(0)
                                                                                    : value;
}

/// Extreme factors, such as 1e-30 on the queries and 1e30 on the keys, keep the products in range only where
/// they stand.
bool is_moderate(double factor) { return std::abs(factor) >= 0x1p-16 && std::abs(factor) <= 0x1p16; }

/// Steps back over products and quotients with a number, collecting them in `scale`.
Value* unscaled(Value* value, double& scale) {
  for (auto scaled = match_scaled(value); scaled && is_moderate(scaled->number) && value->only_user();
       scaled = match_scaled(value)) {
    scale *= scaled->number;
    value = scaled->other;
  }
  return value;
}

/// The same for queries or keys, which may be of a half type and scaled in f32.
Value* unscaled_operand(Value* value, double& scale) {
  if (Value* wide = uncast(value); is_half(value->dtype()) && value->only_user() && wide != value) {
    double factor = 1;
    const Value* widened = unscaled(wide, factor);
    if (widened->made_by<Cast>() && widened->operand(0)->dtype() == value->dtype()) {
      scale *= factor;
      return widened->operand(0);
    }
  }
  return unscaled(value, scale);
}

/// `scale * queries * keys + the biases`, with a soft cap before the biases unless that is 0.
struct Scores {
  const Value* product;
  double scale = 1, softcap = 0;
  Values biases;
};

std::optional<Scores> match_scores(Value* value, int biases_left = 2) {
  if (!value->only_user()) return std::nullopt;
  value = same_matrices(value);
  if (is_call(value, Fn::add) && biases_left > 0)
    for (const size_t side : {0, 1})
      if (auto scores = match_scores(value->operand(side), biases_left - 1)) {
        scores->biases.push_back(value->operand(1 - side));
        return scores;
      }
  Scores scores;
  value = unscaled(value, scores.scale);
  if (is_call(value, Fn::tanh) && value->only_user() && scores.scale > 0) {
    scores.softcap = scores.scale;
    value = unscaled(value->operand(0), scores.scale);
  }
  scores.product = same_matrices(value->only_user() && value->dtype() == DType::f32 ? uncast(value) : value);
  return scores.product->made_by<Matmul>() && scores.product->only_user() ? std::optional(scores)
                                                                          : std::nullopt;
}

/// PyTorch's exporter writes `where(isnan(p), 0, p)` for rows whose keys are all masked.
bool replaces_nans(const Value* value) {
  if (!is_call(value, Fn::select) || known_number(value->operand(1)) != 0) return false;
  const Value* condition = value->operand(0);
  Value* weights = value->operand(2);
  return is_call(condition, Fn::not_equal) && condition->producer()->operands() == Values{weights, weights} &&
         condition->only_user() && weights->use_count() == 3;
}

/// The weights of all the scores, if these are all but the last of each row.
Value* with_last_weight(Value* weights) {
  Value* all = weights->made_by<Slice>() ? weights->operand(0) : nullptr;
  const Slice but_last{Shape(weights->rank()), Ints(weights->rank(), 1), weights->shape()};
  const bool drops_last =
      all && all->only_user() && weights->producer()->op() == but_last &&
      all->shape() == joined(part(weights->shape(), 0, -1), {weights->shape().back() + 1});
  return drops_last ? all : nullptr;
}

/// Steps back over taking each row's largest score from it, which changes no softmax.
Value* unshifted(Value* scores) {
  if (!is_call(scores, Fn::sub)) return scores;
  const Value* largest = before_reshapes(before_broadcast(scores->operand(1)));
  const bool is_own = largest->producer() &&
                      largest->producer()->op() == Reduce{Reduction::max, {scores->rank() - 1}} &&
                      largest->operand(0) == scores->operand(0) &&
                      largest->shape() == before_broadcast(scores->operand(1))->shape();
  return is_own ? scores->operand(0) : scores;
}

Value* recognize(const Builder& build, const Node& node) {
  if (!node.as<Matmul>() || !node.operand(0)->only_user()) return nullptr;
  Attention attention;
  Value* weights = same_matrices(node.operand(0));
  if (is_half(weights->dtype())) weights = uncast(weights);
  if (replaces_nans(weights)) {
    attention.undefined_rows = UndefinedRows::zero;
    weights = weights->operand(2);
  }
  attention.has_sinks = with_last_weight(weights) != nullptr;
  if (attention.has_sinks) weights = with_last_weight(weights);
  const auto* softmax = weights->made_by<Softmax>();
  if (!softmax || softmax->log || softmax->axes != Ints{weights->rank() - 1}) return nullptr;
  Value* all = attention.has_sinks ? unshifted(weights->operand(0)) : weights->operand(0);
  const auto* concat = all->made_by<Concat>();
  if (attention.has_sinks &&
      !(concat && concat->axis == all->rank() - 1 && all->producer()->operands().size() == 2 &&
        all->operand(1)->shape().back() == 1))
    return nullptr;
  const auto scores = match_scores(attention.has_sinks ? all->operand(0) : all);
  if (!scores || scores->product->dtype() != node.result()->dtype()) return nullptr;

  const auto batched = [&](Value* x) {
    return build.reshape(x, joined(part(node.result()->shape(), 0, -2), part(x->shape(), -2)));
  };
  attention.scale = scores->scale;
  attention.softcap = scores->softcap;
  Value* queries = batched(unscaled_operand(scores->product->operand(0), attention.scale));
  Value* keys = batched(unscaled_operand(scores->product->operand(1), attention.scale));
  Values operands{queries, build.swap_last_axes(keys), node.operand(1)};
  for (Value* bias : scores->biases)
    if (known_number(bias) != 0) operands.push_back(batched(bias));
  if (attention.has_sinks) operands.push_back(batched(all->operand(1)));
  return build.add(attention, operands);
}

}  // namespace

bool recognize_attention(Graph& graph) { return rewrite(graph, recognize); }

}  // namespace kiln
