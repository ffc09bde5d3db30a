#include <cmath>

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

/// [batch, heads, length, width], from that or from [batch, length, heads * width].
Tensor split_heads(Call& node, const Tensor& x, std::string_view count) {
  require_rank(x, 3, 4, "an input");
  if (x.rank() == 3) return transpose(unflatten(x, 2, {node.required<int64_t>(count), -1}), 1, 2);
  node.ignore(count);
  return x;
}

Tensor joined_like(const Tensor& y, const Tensor& x) {
  return x.rank() == 3 ? flatten(transpose(y, 1, 2), 2) : y;
}

void restrict_mask(OptionalTensor& bias, const Tensor& allowed, DType dtype) {
  bias = where(allowed, bias ? *bias : zeros({}, dtype), -INFINITY);
}

/// The node's mask, padding lengths and windows as one bias. It leaves causality to the kernel if it may.
AttentionOptions masking(Call& node, const Tensor& query, Dim keys, bool kernel_is_used) {
  const Dim queries = query.size(2), past = node.has(4) ? node[4].size(2) : 0;
  const DType dtype = query.dtype();
  AttentionOptions options{.is_causal = node.flag("is_causal"), .diagonal = past};
  if (node.has(3)) {
    const Tensor mask = node[3];
    const Tensor bias = mask.dtype() == DType::boolean ? where(mask, zeros({}, dtype), -INFINITY)
                        : mask.dtype() == dtype        ? mask
                                                       : cast(mask, dtype == DType::f64 ? dtype : DType::f32);
    const Shape none(mask.rank());
    const Dim missing = keys - mask.size(-1);
    require_at_most(0, missing, "the mask must not be longer than the keys");
    options.mask = node.opset() < 24 ? bias : pad(bias, none, with_size(none, -1, missing), -INFINITY);
  }
  Tensor position = unsqueeze(arange(past, past + queries), {1});
  const Tensor key = arange(keys);
  if (node.has(6)) {
    const Tensor lengths = along_axis(node[6], 0, 4);
    restrict_mask(options.mask, key < lengths, dtype);
    position = position + (lengths - queries);
  }
  if (const int64_t left = node.integer("left_window_size", -1); left >= 0)
    restrict_mask(options.mask, position - key <= left, dtype);
  if (const int64_t right = node.integer("right_window_size", -1); right >= 0)
    restrict_mask(options.mask, key - position <= right, dtype);
  if (options.is_causal && (node.has(6) || !kernel_is_used)) {
    restrict_mask(options.mask, key <= position, dtype);
    options.is_causal = false;
  }
  return options;
}

Results attention(Call& node) {
  const Tensor query = split_heads(node, node[0], "q_num_heads");
  Tensor key = split_heads(node, node[1], "kv_num_heads"), value = split_heads(node, node[2], "kv_num_heads");
  if (node.has(4) || node.has(5)) {
    key = concat({node[4], key}, 2);
    value = concat({node[5], value}, 2);
  }
  const double cap = node.number("softcap", 0);
  const int64_t shown = node.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3) fail("qk_matmul_output_mode {} is not supported", shown);
  const bool wants_f64 = node.dtype("softmax_precision", DType::f32) == DType::f64;
  const bool kernel_is_used = cap <= 0 && !node.wants(3) && !wants_f64 && value.dtype() == query.dtype();
  AttentionOptions options = masking(node, query, key.size(2), kernel_is_used);
  const auto* scale = node.find<double>("scale");
  options.scale = scale ? *scale : 1 / std::sqrt(query.size(3).constant());
  if (kernel_is_used)
    return {joined_like(scaled_dot_product_attention(query, key, value, options), node[0]), key, value};

  const auto per_head = [&](const Tensor& x) {
    return repeat_interleave(widened(x), floor_div(query.size(1), x.size(1)), 1);
  };
  const Tensor scores = matmul(widened(query), transpose(per_head(key))) * *options.scale;
  const Tensor capped = cap > 0 ? tanh(scores / cap) * cap : scores,
               biased = options.mask ? capped + *options.mask : capped;
  const Tensor shares = cast(softmax(wants_f64 ? cast(biased, DType::f64) : biased), scores.dtype());
  const Tensor weights = where(amax(biased, -1, true) == -INFINITY, 0, shares);
  return {joined_like(narrowed(matmul(weights, per_head(value)), query), node[0]), key, value,
          narrowed(Tensors{scores, capped, biased, weights}[shown], query)};
}

Results rotary(Call& node) {
  const Tensor x = split_heads(node, node[0], "num_heads");
  const int64_t width = node.integer("rotary_embedding_dim", 0);
  require_equal(2 * node[1].size(-1), width == 0 ? x.size(3) : width,
                "there must be an angle for each rotated pair");
  const auto angles = [&](size_t input) {
    return unsqueeze(node.has(3) ? take(node[input], node[3]) : node[input], {1});
  };
  return joined_like(rotary_embedding(x, angles(1), angles(2), node.flag("interleaved")), node[0]);
}

}  // namespace

Operators attention_operators() {
  return {
      {"Attention", attention},
      {"RotaryEmbedding", rotary},
  };
}

}  // namespace kiln::onnx
