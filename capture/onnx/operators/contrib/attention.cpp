// The attention operators that ONNX Runtime's optimisers write.

#include <cmath>

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

/// From [batch, length, heads * width] to [batch, heads, length, width].
Tensor split_heads(const Tensor& x, Dim heads) {
  require_rank(x, 3, 3, "an input");
  return transpose(unflatten(x, 2, {heads, -1}), 1, 2);
}

Tensor join_heads(const Tensor& x) { return flatten(transpose(x, 1, 2), 2); }

void expect_off(Call& node, std::initializer_list<std::string_view> flags) {
  for (const std::string_view name : flags)
    if (node.integer(name, 0) > 0) fail("a positive {} is not supported", name);
}

std::optional<double> scale_of(Call& node) {
  const double scale = node.number("scale", 0);
  return scale == 0 ? std::nullopt : std::optional(scale);
}

/// Which keys take part, given their numbers, their ends and starts, or a flag for each.
Tensor unpadded_keys(const Tensor& mask, Dim batch, Dim keys) {
  require_rank(mask, 1, 3, "a mask");
  if (mask.rank() > 1) return unsqueeze(mask > 0, mask.rank() == 2 ? Ints{1, 2} : Ints{1});
  const auto bound = [&](Dim first) { return along_axis(narrow(mask, 0, first, batch), 0, 4); };
  if (mask.size(0) == 2 * batch) return (arange(keys) < bound(0)) & (arange(keys) >= bound(batch));
  require_equal(mask.size(0), batch, "a mask of one axis must hold each sequence's length");
  return arange(keys) < bound(0);
}

Tensor attend(Call& node, const Tensors& heads, Dim past, const OptionalTensor& padding,
              OptionalTensor bias) {
  const Tensor &query = heads[0], &key = heads[1];
  const Dim queries = query.size(2), keys = key.size(2);
  const auto hide_all_but = [&](const Tensor& visible, double penalty) {
    const Tensor masked = where(visible, widened(zeros({}, query.dtype())), penalty);
    bias = bias ? *bias + masked : masked;
  };
  const double penalty = node.number("mask_filter_value", -10000);
  if (padding) hide_all_but(unpadded_keys(*padding, key.size(0), keys), penalty);
  const bool is_causal = node.flag("unidirectional"), is_triangle = provably_at_most(keys - past, queries);
  if (is_causal && !is_triangle) {
    // In ONNX Runtime the last query sees every key, even those beyond its diagonal.
    const Tensor row = unsqueeze(arange(queries), {1});
    hide_all_but(logical_or(arange(keys) <= row + past, row == queries - 1), -INFINITY);
  }
  return join_heads(scaled_dot_product_attention(query, key, heads[2],
                                                 {bias, is_causal && is_triangle, past, scale_of(node)}));
}

/// `project` gives the queries, the keys or the values, from the weights' columns that make them.
Results attend_to_projections(Call& node, size_t mask, size_t past, const OptionalTensor& bias,
                              const std::function<Tensor(Dim first, Dim width)>& project) {
  expect_off(node, {"do_rotary", "past_present_share_buffer"});
  node.ignore("rotary_embedding_dim");  // it needs do_rotary
  const Ints* given = node.find<Ints>("qkv_hidden_sizes");
  if (given && given->size() != 3) fail("expected 3 qkv_hidden_sizes, got {}", to_string(*given));
  const Shape widths = given ? to_shape(*given) : Shape(3, floor_div(node[1].size(1), 3));
  require_equal(widths[0] + widths[1] + widths[2], node[1].size(1),
                "the weights must make queries, keys and values");
  Tensors heads;
  Dim first;
  for (size_t i = 0; i < widths.size(); first += widths[i++]) {
    const Tensor y = project(first, widths[i]);
    const Tensor own = split_heads(node.has(2) ? y + narrow(node[2], 0, first, widths[i]) : y,
                                   node.required<int64_t>("num_heads"));
    heads.push_back(i > 0 && node.has(past) ? concat({select(node[past], 0, i - 1), own}, 2) : own);
  }
  const Tensor y = attend(node, heads, node.has(past) ? node[past].size(3) : 0, node.optional(mask), bias);
  return node.wants(1) ? Results{y, stack({heads[1], heads[2]})} : y;
}

Results projected_attention(Call& node) {
  return attend_to_projections(node, 3, 4, node.optional(5), [&](Dim first, Dim width) {
    return matmul(node[0], narrow(node[1], 1, first, width));
  });
}

Results quantized_attention(Call& node) {
  return attend_to_projections(node, 5, 8, {}, [&](Dim first, Dim width) {
    // A scale or a zero point is one number, or one for each column.
    const auto parameter = [&](size_t input) -> OptionalTensor {
      if (!node.has(input)) return std::nullopt;
      return node[input].type().elements() == 1 ? reshape(node[input], {})
                                                : narrow(node[input], 0, first, width);
    };
    const Tensor sums = matmul(subtract_zero_point(node[0], parameter(6)),
                               subtract_zero_point(narrow(node[1], 1, first, width), parameter(7)));
    return sums * (reshape(node[3], {}) * parameter(4).value_or(node[4]));
  });
}

Results multi_head_attention(Call& node) {
  if (!node.has(1) || !node.has(2)) fail("packed queries, keys and values are not supported");
  Tensors heads;
  Dim biased;
  for (size_t i = 0; i < 3; ++i) {
    Tensor x = node[i];
    if (i == 0 || x.rank() == 3) {
      if (node.has(3)) x = x + narrow(node[3], 0, biased, x.size(2));
      biased += x.size(2);
      x = split_heads(x, node.required<int64_t>("num_heads"));
    }
    heads.push_back(i > 0 && node.has(5 + i) ? concat({node[5 + i], x}, 2) : x);
  }
  const Dim past = node.has(6) ? node[6].size(2) : 0;
  return {attend(node, heads, past, node.optional(4), node.optional(5)), heads[1], heads[2]};
}

Tensor rotated(const Tensor& x, const Tensor& positions, const Tensor& cosines, const Tensor& sines,
               bool interleaved) {
  const auto angles = [&](const Tensor& table) {
    return unsqueeze(take(table, positions, 0, NegativeIndex::out_of_range), {1});
  };
  return rotary_embedding(x, angles(cosines), angles(sines), interleaved);
}

Results rotary(Call& node) {
  expect_off(node, {"is_packed_batching"});
  if (node.number("scale", 1) != 1) fail("a scale other than 1 is not supported");
  const Tensor x = node[0], ids = node[1];
  const int64_t count = node.integer("num_heads", 0), width = node.integer("rotary_embedding_dim", 0);
  const Dim pairs = width > 0 ? width / 2 : node[2].size(1);
  const Tensor heads =
      x.rank() == 4 ? x : split_heads(x, count > 0 ? count : floor_div(x.size(2), 2 * pairs));
  // A lone position is that of the first token.
  const Tensor positions = ids.rank() == 2 ? ids : reshape(ids, {1, 1}) + arange(heads.size(2));
  require_equal(positions.size(1), heads.size(2), "position_ids must have a position for each token");
  const Tensor y = rotated(heads, positions, narrow(node[2], 1, 0, pairs), narrow(node[3], 1, 0, pairs),
                           node.flag("interleaved"));
  return x.rank() == 4 ? y : join_heads(y);
}

/// ONNX Runtime reads as many of the ids as there are tokens, as one flat list. On a first prompt, every
/// sequence counts on from the very first.
Tensor given_positions(const Tensor& ids, Dim batch, Dim queries, Dim total) {
  require_rank(ids, 2, 2, "position_ids");
  require_equal(ids.size(0), batch, "position_ids must have a row for each sequence");
  require_at_most(queries, ids.size(1), "position_ids must have a position for each token");
  const Tensor used = reshape(narrow(flatten(ids), 0, 0, batch * queries), {batch, queries});
  return where(full({}, total) == queries, select(flatten(ids), 0, 0) + arange(queries), used);
}

/// The caches may be longer than what they hold. They grow only if the total length needs it.
Results group_query_attention(Call& node) {
  const double cap = node.number("softcap", 0);
  expect_off(node, {"qk_output", "sliding_window_cache", "kv_cache_bit_width"});
  for (const std::string_view name : {"k_quant_type", "v_quant_type"}) node.choice(name, {"NONE"});
  const int64_t count = node.required<int64_t>("num_heads"), shared = node.required<int64_t>("kv_num_heads");
  Tensors heads = node.has(1) ? Tensors{split_heads(node[0], count), split_heads(node[1], shared),
                                        split_heads(node[2], shared)}
                              : split(split_heads(node[0], count + 2 * shared), {count, shared, shared}, 1);
  const double epsilon = node.number("qk_norm_epsilon", 1e-6F);
  for (size_t i = 0; i < 2; ++i) {
    const double own_epsilon = node.number(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon", epsilon);
    if (node.has(14 + i)) heads[i] = rms_norm(heads[i], node[14 + i], own_epsilon);
  }
  const Dim queries = heads[0].size(2), total = to_size(node[6]);
  // Only a first prompt may be padded, at its end.
  const Tensor lengths = along_axis(cast(node[5], DType::i64), 0, 2) + 1;
  const Tensor positions = maximum(lengths - queries, 0) + arange(queries);
  const bool interleaved = node.flag("rotary_interleaved");
  if (node.flag("do_rotary")) {
    const Tensor at = node.has(9) ? given_positions(node[9], heads[0].size(0), queries, total) : positions;
    for (size_t i = 0; i < 2; ++i) heads[i] = rotated(heads[i], at, node[7], node[8], interleaved);
  } else {
    for (const size_t input : {7, 8, 9}) node.ignore(input);
  }
  for (size_t i = 1; i < 3; ++i) {
    const Tensor past = node.has(2 + i) ? node[2 + i] : narrow(heads[i], 2, 0, 0);
    // What a sequence has not filled may hold anything, and a weight of zero would not hide a NaN there.
    const Tensor filled = where(along_axis(arange(past.size(2)), 2, 4) < along_axis(lengths, 0, 4), past, 0);
    const Tensor cache = pad(filled, Shape(4), with_size(Shape(4), 2, max(total - past.size(2), 0)), 0);
    heads[i] = scatter(cache, unsqueeze(positions, {1, 3}), heads[i], 2);
  }
  const Tensor key = arange(total), distance = unsqueeze(positions, {1, 3}) - key;
  Tensor is_seen = key < along_axis(lengths, 0, 4);
  if (node.flag("causal", true)) is_seen = (distance >= 0) & is_seen;
  if (const int64_t window = node.integer("local_window_size", -1); window >= 0)
    is_seen = is_seen & (distance < window);
  const Tensor mask = node.has(10) ? where(is_seen, narrow(node[10], 3, 0, total), -INFINITY) : is_seen;
  AttentionOptions options{
      .mask = mask, .scale = scale_of(node), .softcap = cap > 0 ? std::optional(cap) : std::nullopt};
  if (node.integer("smooth_softmax", 0) > 0 || node.has(11))
    options.sinks = node.has(11) ? node[11] : zeros({count});
  const Tensor y = scaled_dot_product_attention(heads[0], narrow(heads[1], 2, 0, total),
                                                narrow(heads[2], 2, 0, total), options);
  return {join_heads(y), heads[1], heads[2]};
}

}  // namespace

Operators contrib_attention_operators() {
  return {
      {"com.microsoft.Attention", projected_attention},
      {"com.microsoft.GroupQueryAttention", group_query_attention},
      {"com.microsoft.MultiHeadAttention", multi_head_attention},
      {"com.microsoft.QAttention", quantized_attention},
      {"com.microsoft.RotaryEmbedding", rotary},
  };
}

}  // namespace kiln::onnx
