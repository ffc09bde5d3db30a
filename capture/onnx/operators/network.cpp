#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/scope.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

Results gemm(Call& node) {
  const Tensor a = node[0], b = node[1];
  require_rank(b, 2, 2, "a second input");
  const auto scaled = [](const Tensor& x, double factor) { return factor == 1 ? x : x * factor; };
  const double alpha = node.number("alpha", 1), beta = node.number("beta", 1);
  const Tensor left = node.flag("transA") && a.rank() > 1 ? transpose(a) : a;
  // An f16 product may be in range only once it is scaled.
  const Tensor product = matmul(a.dtype() == DType::f16 && alpha != 1 ? widened(left) : left,
                                node.flag("transB") ? transpose(b) : b);
  const Tensor y = scaled(product, alpha);
  const OptionalTensor c = node.optional(2);
  return cast(c && beta != 0 ? y + broadcast_to(scaled(*c, beta), y.shape()) : y, a.dtype());
}

Results batch_normalization(Call& node) {
  const Tensor x = node[0];
  const double epsilon = node.number("epsilon", 1e-5F), momentum = node.number("momentum", 0.9F);
  // Without `spatial`, each position has statistics of its own.
  if (!node.flag("spatial", true))
    return reshape(batch_norm(flatten(x, 1), flatten(node[3]), flatten(node[4]), flatten(node[1]),
                              flatten(node[2]), epsilon),
                   x.shape());
  if (!node.flag("training_mode")) return batch_norm(x, node[3], node[4], node[1], node[2], epsilon);
  const auto [result, average, variance] =
      batch_norm_training(x, node[1], node[2], epsilon, node.scope().shares_statistics());
  const auto updated = [&](const Tensor& running, const Tensor& current) {
    return cast(running * momentum + current * (1 - momentum), running.dtype());
  };
  return {result, updated(node[3], average), updated(node[4], variance)};
}

/// The input, as f64 if the node asks for that. Kernels never work in less than f32.
Tensor stashed(Call& node) {
  return node.dtype("stash_type", DType::f32) == DType::f64 ? cast(node[0], DType::f64) : node[0];
}

Results layer_normalization(Call& node) {
  const Tensor x = stashed(node);
  const double epsilon = node.number("epsilon", 1e-5F);
  const int64_t axis = node.integer("axis", -1);
  const Tensor y = cast(layer_norm(x, node[1], node.optional(2), epsilon, axis), node[0].dtype());
  if (node.output_count() == 1) return y;
  const Ints axes = part(first_axes(x.rank()), axis);
  const DType stash = node.dtype("stash_type", DType::f32);
  return {y, cast(mean(widened(x), axes, true), stash),
          cast(rsqrt(var(widened(x), axes, true) + epsilon), stash)};
}

Results rms_normalization(Call& node) {
  return cast(rms_norm(stashed(node), node[1], node.number("epsilon", 1e-5F), node.integer("axis", -1)),
              node[1].dtype());
}

Results group_normalization(Call& node) {
  const Tensor x = stashed(node);
  const int64_t groups = node.required<int64_t>("num_groups");
  // Before opset 21 the parameters have one element for each group.
  const Dim repeats = node.opset() < 21 ? floor_div(x.size(1), groups) : 1;
  const Tensor y = group_norm(x, groups, repeat_interleave(node[1], repeats, 0),
                              repeat_interleave(node[2], repeats, 0), node.number("epsilon", 1e-5F));
  return cast(y, node[0].dtype());
}

Results mean_variance_normalization(Call& node) {
  const Tensor x = widened(node[0]);
  const Ints listed = node.ints("axes", {0, 2, 3});
  const Axes axes = listed.empty() ? Axes() : Axes(listed);
  return narrowed((x - mean(x, axes, true)) / (sqrt(var(x, axes, true)) + node.number("epsilon", 1e-9F)),
                  node[0]);
}

Results lp_normalization(Call& node) {
  const Tensor x = widened(node[0]),
               norm = vector_norm(x, node.integer("p", 2), node.integer("axis", -1), true);
  return narrowed(where(norm == 0, 0, x / norm), node[0]);
}

Results local_response_normalization(Call& node) {
  const Tensor x = widened(node[0]);
  const int64_t size = node.required<int64_t>("size");
  const Shape none(x.rank());
  const Tensor squares =
      pad(x * x, with_size(none, 1, floor_div(Dim(size) - 1, 2)), with_size(none, 1, size / 2), 0);
  const Tensor energy =
      node.number("bias", 1) + node.number("alpha", 1e-4F) * mean(unfold(squares, 1, size, 1), -1);
  return narrowed(x / pow(energy, node.number("beta", 0.75)), node[0]);
}

LossOptions loss_options(Call& node) {
  using enum LossReduction;
  const std::string_view how = node.choice("reduction", {"mean", "sum", "none"});
  const auto* ignored = node.find<int64_t>("ignore_index");
  return {node.optional(2), ignored ? std::optional(*ignored) : std::nullopt,
          how == "mean"  ? mean
          : how == "sum" ? sum
                         : none};
}

}  // namespace

Operators network_operators() {
  return {
      {"BatchNormalization", batch_normalization},
      {"Einsum",
       [](Call& node) -> Results {
         return einsum(node.required<std::string_view>("equation"), node.inputs());
       }},
      {"Gemm", gemm},
      {"GroupNormalization", group_normalization},
      {"InstanceNormalization",
       [](Call& node) -> Results {
         return instance_norm(node[0], node[1], node[2], node.number("epsilon", 1e-5F));
       }},
      {"LRN", local_response_normalization},
      {"LayerNormalization", layer_normalization},
      {"LpNormalization", lp_normalization},
      {"MatMul", [](Call& node) -> Results { return matmul(node[0], node[1]); }},
      {"MeanVarianceNormalization", mean_variance_normalization},
      {"NegativeLogLikelihoodLoss",
       [](Call& node) -> Results { return nll_loss(node[0], node[1], loss_options(node)); }},
      {"RMSNormalization", rms_normalization},
      {"SoftmaxCrossEntropyLoss",
       [](Call& node) -> Results {
         return {cross_entropy(node[0], node[1], loss_options(node)), log_softmax(node[0], 1)};
       }},
  };
}

}  // namespace kiln::onnx
