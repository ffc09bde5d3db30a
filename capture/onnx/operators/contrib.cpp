// The fused operators that ONNX Runtime's optimisers write, apart from attention.

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

Tensor with_bias(Call& node, const Tensor& x, size_t input) { return node.has(input) ? x + node[input] : x; }

Results with_sum(Call& node, const Tensor& normalized, const Tensor& total) {
  if (node.wants(1) || node.wants(2)) fail("the outputs mean and inv_std_var are not supported");
  const Tensor sum = narrowed(total, node[0]);
  return {narrowed(normalized, node[0]), sum, sum, sum};
}

Results skip_layer_norm(Call& node) {
  const Tensor total = with_bias(node, widened(node[0]) + node[1], 4);
  return with_sum(node, layer_norm(total, node[2], node.optional(3), node.number("epsilon", 1e-12)), total);
}

Results skip_rms_norm(Call& node) {
  const Tensor total = with_bias(node, widened(node[0]) + node[1], 3);
  return with_sum(node, rms_norm(total, node[2], node.number("epsilon", 1e-12)), total);
}

Results simplified_layer_norm(Call& node) {
  node.ignore("stash_type");  // it is never computed in less than f32
  return rms_norm(node[0], node[1], node.number("epsilon", 1e-5), node.integer("axis", -1));
}

Results embed_layer_norm(Call& node) {
  const auto look_up = [&](size_t table, const Tensor& ids) {
    return take(node[table], ids, 0, NegativeIndex::out_of_range);
  };
  const Tensor ids = node[0];
  Tensor total = look_up(2, ids) + look_up(3, node.has(8) ? node[8] : arange(ids.size(1)));
  if (node.has(1)) total = total + look_up(4, node[1]);
  node.ignore("mask_index_type");  // it only says whether the second output is used
  const Tensor lengths = node.has(7) ? sum(node[7] == 1, 1) : zeros({ids.size(0)}, DType::i64);
  return {layer_norm(total, node[5], node[6], node.number("epsilon", 1e-12)), cast(lengths, DType::i32),
          total};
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

Tensor activated(Call& node, const Tensor& x, const std::vector<double>& parameters) {
  const std::string_view name =
      node.choice("activation", {"", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "Clip", "HardSigmoid"});
  const auto parameter = [&](size_t i) {
    if (i >= parameters.size()) fail("the activation {} lacks a parameter", name);
    return parameters[i];
  };
  if (name == "LeakyRelu") return leaky_relu(x, parameter(0));
  if (name == "Clip") return clip(x, parameter(0), parameter(1));
  if (name == "HardSigmoid") return hardsigmoid(x, parameter(0), parameter(1));
  return name.empty() ? x : name == "Relu" ? relu(x) : name == "Tanh" ? tanh(x) : sigmoid(x);
}

Results fused_convolution(Call& node) {
  const auto* parameters = node.find<std::vector<double>>("activation_params");
  const Tensor y = with_bias(node, convolve(node, node[0], node[1], node.optional(2)), 3);
  return activated(node, y, parameters ? *parameters : std::vector<double>());
}

Results fused_gemm(Call& node) {
  const Tensor y = fused_matmul(node).tensors[0];
  const double beta = node.number("beta", 1);
  std::vector<double> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta"})
    if (const auto* parameter = node.find<double>(name)) parameters.push_back(*parameter);
  return activated(node, node.has(2) ? y + node[2] * beta : y, parameters);
}

}  // namespace

Operators contrib_operators() {
  return {
      {"com.microsoft.BiasGelu", [](Call& node) -> Results { return gelu(node[0] + node[1]); }},
      {"com.microsoft.EmbedLayerNormalization", embed_layer_norm},
      {"com.microsoft.FastGelu",
       [](Call& node) -> Results { return gelu_tanh(with_bias(node, node[0], 1)); }},
      {"com.microsoft.FusedConv", fused_convolution},
      {"com.microsoft.FusedGemm", fused_gemm},
      {"com.microsoft.FusedMatMul", fused_matmul},
      {"com.microsoft.Gelu", [](Call& node) -> Results { return gelu(node[0]); }},
      {"com.microsoft.QuickGelu",
       [](Call& node) -> Results { return silu(node[0], node.number("alpha", 1.702)); }},
      {"com.microsoft.SkipLayerNormalization", skip_layer_norm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", skip_rms_norm},
      {"SimplifiedLayerNormalization", simplified_layer_norm},
  };
}

}  // namespace kiln::onnx
