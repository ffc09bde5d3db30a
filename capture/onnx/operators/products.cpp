// Products whose matrices change from one token to the next, and determinants.

#include <cmath>

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

/// Each group multiplies just the rows that chose it.
Results grouped_product(Call& node) {
  const Tensor x = node[0], weights = node.flag("transB") ? transpose(node[1]) : node[1];
  const Dim groups = weights.size(0), choices = node[2].size(1);
  const Tensor chosen = take(arange(groups), flatten(node[2]), 0, NegativeIndex::out_of_range);
  const auto multiply_group = [&](Dim group, const Tensors& result) -> Tensors {
    const Tensor rows = flatten(nonzero(chosen == group));
    const Tensor y = matmul(take(x, trunc_divide(rows, max(choices, 1))), select(weights, 0, group));
    return {put(result[0], rows, node.has(3) ? y + select(node[3], 0, group) : y)};
  };
  const Tensor blank = zeros({chosen.size(0), weights.size(2)}, x.dtype());
  node.ignore(3);  // no trip reads the bias where there are no groups
  return unflatten(repeat(groups, multiply_group, {blank})[0], 0, node[2].shape());
}

Results linear_attention(Call& node) {
  const std::string_view rule = node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
  const bool decays = rule.starts_with("gated"), corrects = rule.ends_with("delta");
  const int64_t query_heads = node.required<int64_t>("q_num_heads"),
                key_heads = node.required<int64_t>("kv_num_heads");
  const int64_t heads = node.integer("v_num_heads", 0) == 0 ? key_heads : node.integer("v_num_heads", 0);
  if (std::min({query_heads, key_heads, heads}) < 1 || query_heads % key_heads != 0 || heads % key_heads != 0)
    fail("the numbers of query and value heads must be multiples of the number of key heads");
  node.ignore("chunk_size");

  // [time, batch, head, row, width]: the queries that share a state are the rows of one matrix.
  const auto by_head = [&](size_t input, Dim count, Dim rows) {
    const Tensor x = transpose(cast(node[input], DType::f32), 0, 1);
    const Tensor split = unflatten(x, 2, {count, rows, floor_div(x.size(2), count * rows)});
    return repeat_interleave(split, floor_div(heads, count), 2);
  };
  const Tensor query = by_head(0, key_heads, query_heads / key_heads), key = by_head(1, key_heads, 1),
               value = by_head(2, heads, 1);
  const OptionalTensor decay = decays ? OptionalTensor(exp(transpose(by_head(4, heads, 1)))) : std::nullopt;
  const OptionalTensor rate = corrects ? OptionalTensor(by_head(5, node[5].size(2), 1)) : std::nullopt;
  const double given_scale = node.number("scale", 0);
  const double scale = given_scale != 0 ? given_scale : 1 / std::sqrt(key.size(4).constant());

  const auto step = [&](Dim t, const Tensors& carried) {
    const auto now = [&](const Tensor& sequence) {
      // The body of a loop with no trips is still recorded, for the types of its results.
      return sequence.size(0) == 0 ? zeros(part(sequence.shape(), 1)) : select(sequence, 0, t);
    };
    const Tensor kept = decay ? carried[0] * now(*decay) : carried[0];
    const Tensor update = rate ? now(*rate) * (now(value) - matmul(now(key), kept)) : now(value);
    const Tensor state = kept + transpose(now(key)) * update;
    const Tensors results{state, matmul(now(query), state) * scale, state};
    return part(results, 0, node.wants(2) ? 3 : 2);
  };
  const Tensor past =
      node.has(3) ? node[3] : zeros({key.size(1), heads, key.size(4), value.size(4)}, node[0].dtype());
  const Tensors all = repeat_stacking(query.size(0), step, {cast(past, DType::f32)});
  Tensors results{cast(flatten(transpose(all[1], 0, 1), 2), node[0].dtype()), cast(all[0], past.dtype())};
  if (node.wants(2)) results.push_back(cast(transpose(all[2], 0, 1), past.dtype()));
  return results;
}

}  // namespace

Operators product_operators() {
  return {
      {"Det", [](Call& node) -> Results { return det(node[0]); }},
      {"GroupedMatMul", grouped_product},
      {"LinearAttention", linear_attention},
  };
}

}  // namespace kiln::onnx
