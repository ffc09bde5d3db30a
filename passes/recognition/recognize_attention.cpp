#include <cmath>

#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/rows.h"
#include "kiln/passes/passes.h"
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

/// `scale * queries * keys + the biases`.
struct Scores {
  const Value* product;
  double scale = 1;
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

Value* recognize(const Builder& build, const Node& node) {
  if (!node.as<Matmul>() || !node.operand(0)->only_user()) return nullptr;
  Attention attention;
  Value* weights = same_matrices(node.operand(0));
  if (is_half(weights->dtype())) weights = uncast(weights);
  if (replaces_nans(weights)) {
    attention.undefined_rows = UndefinedRows::zero;
    weights = weights->operand(2);
  }
  const auto* softmax = weights->made_by<Softmax>();
  if (!softmax || softmax->log || softmax->axes != Ints{weights->rank() - 1}) return nullptr;
  const auto scores = match_scores(weights->operand(0));
  if (!scores || scores->product->dtype() != node.result()->dtype()) return nullptr;

  const auto batched = [&](Value* x) {
    return build.reshape(x, joined(part(node.result()->shape(), 0, -2), part(x->shape(), -2)));
  };
  attention.scale = scores->scale;
  Value* queries = batched(unscaled_operand(scores->product->operand(0), attention.scale));
  Value* keys = batched(unscaled_operand(scores->product->operand(1), attention.scale));
  Values operands{queries, build.swap_last_axes(keys), node.operand(1)};
  for (Value* bias : scores->biases)
    if (known_number(bias) != 0) operands.push_back(batched(bias));
  return build.add(attention, operands);
}

}  // namespace

bool recognize_attention(Graph& graph) { return rewrite(graph, recognize); }

}  // namespace kiln
