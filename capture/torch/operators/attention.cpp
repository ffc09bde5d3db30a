#include <cmath>

#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/torch/operators.h"

namespace kiln::torch {
namespace {

Tensors operands_of(Call& call) { return {call.tensor("query"), call.tensor("key"), call.tensor("value")}; }

Tensor attended(Call& call, const Tensors& operands, const OptionalTensor& mask) {
  call.skip({"enable_gqa"});  // the shapes show it
  ops::AttentionOptions options{.mask = mask, .is_causal = call.flag("is_causal")};
  options.dropout_rate = call.real("dropout_p", 0);
  if (options.dropout_rate != 0) {
    call.expect_training("with dropout");
    options.dropout_key = call.random_key();
  }
  // Every query sees the first key, so a model that is causal only for several is the same for one.
  if (provably_at_most(operands[1].size(-2), 1)) options.is_causal = false;
  Tensor query = operands[0];
  if (call.has("scale")) {
    options.scale = call.real("scale");
  } else if (!query.size(-1).is_constant()) {
    options.scale = 1;
    query = query * ops::cast(ops::rsqrt(query.size(-1)), query.dtype());
  }
  return ops::scaled_dot_product_attention(query, operands[1], operands[2], options);
}

Tensor attended(Call& call) { return attended(call, operands_of(call), call.optional_tensor("attn_mask")); }

Tensor scaled_scores(const Tensor& query, const Tensor& key, std::optional<double> scale = {}) {
  const Tensor scores = ops::matmul(ops::widened(query), ops::transpose(ops::widened(key)));
  return scale ? scores * *scale : scores * ops::rsqrt(Operand(query.size(-1)).as(scores.dtype()));
}

/// What PyTorch's kernel keeps of each query's scores for the backward step; 0 if the query sees no key.
Tensor log_of_total_weight(Call& call) {
  const Tensor query = call.tensor("query"), shared_key = call.tensor("key");
  const Tensor key = ops::repeat_interleave(shared_key, floor_div(query.size(-3), shared_key.size(-3)), -3);
  Tensor scores =
      scaled_scores(query, key, call.has("scale") ? std::optional(call.real("scale")) : std::nullopt);
  if (call.has("attn_mask")) scores = scores + call.tensor("attn_mask");
  if (call.flag("is_causal"))
    scores = ops::where(ops::tril(ops::ones(part(scores.shape(), -2), DType::boolean), 0), scores, -INFINITY);
  const Tensor total = ops::logsumexp(scores, -1);
  return ops::detach(ops::where(total == -INFINITY, 0, total));
}

Results flash_attention(Call& call) { return {attended(call), log_of_total_weight(call)}; }

Results flash_attention_backward(Call& call) {
  call.skip({"out", "logsumexp"});  // they follow from the operands
  const OptionalTensor mask = call.optional_tensor("attn_mask");
  const auto forward = [&](const Tensors& given) { return Tensors{attended(call, given, mask)}; };
  return ops::vjp(forward, operands_of(call), {call.tensor("grad_out")}).gradients;
}

// In eval mode and without gradients, nn.MultiheadAttention and nn.TransformerEncoderLayer are one operator
// each.

/// Whatever its type, the mask hides the keys at which it is not 0.
OptionalTensor visible_keys(Call& call) {
  constexpr int64_t for_padding = 1;  // [batch, keys]; the other types broadcast as they are
  const bool is_for_padding = call.integer("mask_type", 0) == for_padding;
  if (!call.has("mask")) return std::nullopt;
  const Tensor visible = ops::logical_not(call.tensor("mask"));
  return is_for_padding && visible.rank() == 2 ? ops::unsqueeze(visible, {1, 2}) : visible;
}

struct Heads {
  Tensors operands;  // the query, the key and the value, as [batch, heads, length, width]
  OptionalTensor visible;
};

Heads projected(Call& call, Tensors operands, Dim heads) {
  const Dim width = call.dim("embed_dim");
  const Tensors weights = ops::split(call.tensor("qkv_weight"), Shape(3, width)),
                biases = ops::split(call.tensor("qkv_bias"), Shape(3, width));
  for (size_t i = 0; i < operands.size(); ++i)
    operands[i] = ops::transpose(
        ops::unflatten(ops::linear(operands[i], weights[i], biases[i]), -1, {heads, -1}), 1, 2);
  return {operands, visible_keys(call)};
}

Tensor merged(Call& call, const Heads& heads) {
  const auto& [operands, visible] = heads;
  Tensor y = ops::scaled_dot_product_attention(operands[0], operands[1], operands[2], {.mask = visible});
  // Unlike scaled_dot_product_attention, these operators give NaN for a query that sees no key.
  if (visible) y = ops::where(ops::any(*visible, -1, true), y, NAN);
  return ops::linear(ops::flatten(ops::transpose(y, 1, 2), 2), call.tensor("proj_weight"),
                     call.tensor("proj_bias"));
}

Results multi_head_attention(Call& call) {
  const Heads heads = projected(call, operands_of(call), call.dim("num_head"));
  const Tensor y = merged(call, heads);
  const bool averages = call.flag("average_attn_weights", true);
  if (!call.flag("need_weights", true)) return {y, ops::zeros({0}, y.dtype())};
  const Tensor scores = scaled_scores(heads.operands[0], heads.operands[1]);
  const Tensor weights =
      ops::softmax(heads.visible ? ops::where(*heads.visible, scores, -INFINITY) : scores, -1);
  return {y, averages ? ops::mean(weights, 1) : weights};
}

Results encoder_layer(Call& call) {
  const auto weight = [&](std::string_view name, int index) {
    return call.tensor(fmt::format("{}_{}", name, index));
  };
  const auto attend = [&](const Tensor& x) {
    return merged(call, projected(call, {x, x, x}, call.dim("num_heads")));
  };
  const auto feed_forward = [&](const Tensor& x) {
    const Tensor hidden = ops::linear(x, weight("ffn_weight", 1), weight("ffn_bias", 1));
    return ops::linear(call.flag("use_gelu") ? ops::gelu(hidden) : ops::relu(hidden), weight("ffn_weight", 2),
                       weight("ffn_bias", 2));
  };
  const auto residual = [&](const Tensor& x, int index, const auto& block) {
    const auto norm = [&](const Tensor& v) {
      return ops::layer_norm(v, weight("norm_weight", index), weight("norm_bias", index), call.real("eps"));
    };
    return call.flag("norm_first") ? x + block(norm(x)) : norm(x + block(x));
  };
  return residual(residual(call.self(), 1, attend), 2, feed_forward);
}

}  // namespace

Operators attention_operators() {
  return {
      {"scaled_dot_product_attention", [](Call& call) -> Results { return attended(call); }},
      {"_scaled_dot_product_flash_attention_for_cpu", flash_attention},
      {"_scaled_dot_product_flash_attention_for_cpu_backward", flash_attention_backward},
      {"_native_multi_head_attention", multi_head_attention},
      {"_transformer_encoder_layer_fwd", encoder_layer},
  };
}

}  // namespace kiln::torch
