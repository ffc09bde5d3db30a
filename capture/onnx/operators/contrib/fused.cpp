// The fused operators that ONNX Runtime's optimisers write, apart from attention.

#include "kiln/capture/onnx/activations.h"
#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

Tensor with_bias(Call& node, const Tensor& x, size_t input) { return node.has(input) ? x + node[input] : x; }

Results with_statistics(Call& node, const Tensor& normalized, const Tensor& total, const Tensor& average) {
  const Tensor spread = rsqrt(mean(square(total - average), -1, true) + node.number("epsilon", 1e-12));
  return {narrowed(normalized, node[0]), average, spread, narrowed(total, node[0])};
}

Results skip_layer_norm(Call& node) {
  const Tensor total = with_bias(node, widened(node[0]) + node[1], 4);
  return with_statistics(node, layer_norm(total, node[2], node.optional(3), node.number("epsilon", 1e-12)),
                         total, mean(total, -1, true));
}

Results skip_rms_norm(Call& node) {
  const Tensor total = with_bias(node, widened(node[0]) + node[1], 3);
  return with_statistics(node, rms_norm(total, node[2], node.number("epsilon", 1e-12)), total,
                         zeros(with_size(total.shape(), -1, 1)));
}

Results simplified_layer_norm(Call& node) {
  node.ignore("stash_type");  // it is never computed in less than f32
  const Tensor x = node[0];
  const double epsilon = node.number("epsilon", 1e-5);
  const int64_t axis = axis_index(node.integer("axis", -1), x.rank());
  return {rms_norm(x, node[1], epsilon, axis),
          rsqrt(mean(square(widened(x)), part(first_axes(x.rank()), axis), true) + epsilon)};
}

/// `numbers` gives those of an input, or of some of its rows.
Results embed(Call& node, const OptionalTensor& positions,
              const std::function<Tensor(size_t input, const Tensor& rows)>& numbers) {
  const auto look_up = [&](size_t table, const Tensor& ids) {
    return numbers(table, take(node[table], ids, 0, NegativeIndex::out_of_range));
  };
  const Tensor ids = node[0];
  Tensor total = look_up(2, ids) + look_up(3, positions ? *positions : arange(ids.size(1)));
  if (node.has(1)) total = total + look_up(4, node[1]);
  const Tensor lengths = node.has(7) ? sum(node[7] == 1, 1) : zeros({ids.size(0)}, DType::i64);
  return {layer_norm(total, numbers(5, node[5]), numbers(6, node[6]), node.number("epsilon", 1e-12)),
          cast(lengths, DType::i32), total};
}

Results embed_layer_norm(Call& node) {
  node.ignore("mask_index_type");  // it only says whether the second output is used
  return embed(node, node.optional(8), [](size_t /*input*/, const Tensor& rows) { return rows; });
}

Results quantized_embed_layer_norm(Call& node) {
  node.ignore("mask_index_type");  // the quantiser copies it over
  return embed(node, {}, [&](size_t input, const Tensor& rows) {
    return dequantize(rows, reshape(node[input + 6], {}), reshape(node[input + 11], {}));
  });
}

Tensor oriented(Call& node, size_t input, std::string_view transposes, std::string_view moves_batch) {
  const Tensor x = node.flag(moves_batch) ? moveaxis(node[input], 0, -2) : node[input];
  return node.flag(transposes) && x.rank() > 1 ? transpose(x) : x;
}

Results fused_matmul(Call& node) {
  const Tensor a = oriented(node, 0, "transA", "transBatchA"), b = oriented(node, 1, "transB", "transBatchB");
  const double alpha = node.number("alpha", 1);
  // An f16 product may be in range only once it is scaled.
  if (a.dtype() == DType::f16 && alpha != 1) return narrowed(matmul(widened(a), b) * alpha, a);
  return matmul(a, b) * alpha;
}

std::string_view activation_name(Call& node) {
  const auto* name = node.find<std::string_view>("activation");
  return name ? *name : "";
}

/// Its fourth input is added before the activation.
Results fused_convolution(Call& node) {
  const auto* parameters = node.find<std::vector<double>>("activation_params");
  const std::string_view name = activation_name(node);
  size_t used = 0;
  const Activation activation =
      activation_named(name, [&](std::string_view /*parameter*/, double /*otherwise*/) {
        if (parameters == nullptr || used == parameters->size())
          fail("the activation {} lacks a parameter", name);
        return (*parameters)[used++];
      });
  return activation(with_bias(node, convolve(node, node[0], node[1], node.optional(2)), 3));
}

Results fused_convolution_with_channels_last(Call& node) {
  for (const size_t image : {0, 1, 3})
    if (node.has(image)) node.replace(image, moveaxis(node[image], -1, 1));
  return moveaxis(fused_convolution(node).first(), 1, -1);
}

Results fused_gemm(Call& node) {
  return activation_of(node, activation_name(node), "activation_")(convert_as("Gemm", node).first());
}

Results gated_rms_norm(Call& node) {
  const Tensor x = widened(node[0]), gate = widened(node[2]);
  const Tensor normalized =
      rms_norm(unflatten(x, -1, {-1, node[1].size(0)}), widened(node[1]), node.number("epsilon", 1e-5));
  const bool is_sigmoid = node.choice("activation", {"silu", "swish", "sigmoid"}) == "sigmoid";
  return narrowed(flatten(normalized, -2) * (is_sigmoid ? sigmoid(gate) : silu(gate)), node[0]);
}

Results linear_attention_gate(Call& node) {
  const Tensor decay = narrowed(node[2] * softplus(widened(node[0]) + node[1]), node[0]);
  return node.has(3) ? Results{decay, sigmoid(node[3])} : decay;
}

Results scaled_silu(Call& node) {
  const double alpha = node.number("alpha", 1);
  return silu(node.has(1) ? narrowed(widened(node[0]) * reshape(node[1], {}), node[0]) : node[0] * alpha);
}

}  // namespace

Operators contrib_fused_operators() {
  return {
      {"com.microsoft.BiasGelu", [](Call& node) -> Results { return gelu(node[0] + node[1]); }},
      {"com.microsoft.EmbedLayerNormalization", embed_layer_norm},
      {"com.microsoft.FastGelu",
       [](Call& node) -> Results { return gelu_tanh(with_bias(node, node[0], 1)); }},
      {"com.microsoft.FusedConv", fused_convolution},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.GatedAdd", [](Call& node) -> Results { return node[0] + node[1] * node[2]; }},
      {"com.microsoft.GatedRMSNorm", gated_rms_norm},
      {"com.microsoft.Gelu", [](Call& node) -> Results { return gelu(node[0]); }},
      {"com.microsoft.LinearAttentionGate", linear_attention_gate},
      {"com.microsoft.NhwcFusedConv", fused_convolution_with_channels_last},
      {"com.microsoft.QEmbedLayerNormalization", quantized_embed_layer_norm},
      {"com.microsoft.QuickGelu",
       [](Call& node) -> Results { return silu(node[0], node.number("alpha", 1.702)); }},
      {"com.microsoft.ScaledSiLU", scaled_silu},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_norm},
      {"com.microsoft.TransposeMatMul", fused_matmul},
      {"SimplifiedLayerNormalization", simplified_layer_norm},
  };
}

}  // namespace kiln::onnx
