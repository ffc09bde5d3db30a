// The operators on quantised tensors that ONNX Runtime's tools write.

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

Tensor scalar_if_single(const Tensor& x) { return x.type().elements() == 1 ? reshape(x, {}) : x; }

OptionalTensor parameter(Call& node, size_t input) {
  return node.has(input) ? OptionalTensor(scalar_if_single(node[input])) : std::nullopt;
}

/// The numbers of an input that is followed by its scale and zero point.
Tensor numbers(Call& node, size_t input) {
  return dequantize(node[input], scalar_if_single(node[input + 1]), parameter(node, input + 2));
}

/// Quantizes by the input `scale` and the zero point after it.
Tensor requantized(Call& node, const Tensor& y, size_t scale, size_t like = 0) {
  const OptionalTensor zero_point = parameter(node, scale + 1);
  return quantize(y, scalar_if_single(node[scale]), zero_point.value_or(node[like]).dtype(), zero_point);
}

Results global_average_pool(Call& node) {
  const Tensor x = numbers(node, 0);
  const Ints axes = first_axes(x.rank());
  return requantized(node, mean(x, node.flag("channels_last") ? part(axes, 1, -1) : part(axes, 2), true), 3);
}

Results average_pool(Call& node) {
  const bool has_channels_last = node.flag("channels_last");
  const Tensor x = has_channels_last ? moveaxis(numbers(node, 0), -1, 1) : numbers(node, 0);
  const Ints& size = node.required<Ints>("kernel_shape");
  const Tensor y = avg_pool(x, size, window_options(node, x, to_shape(size)), node.flag("count_include_pad"));
  return requantized(node, has_channels_last ? moveaxis(y, 1, -1) : y, 3);
}

Results concatenate(Call& node) {
  Tensors pieces;
  for (size_t input = 2; node.has(input); input += 3) pieces.push_back(numbers(node, input));
  return requantized(node, concat(pieces, node.required<int64_t>("axis")), 0, 2);
}

Results softmax_of_bytes(Call& node) {
  const Tensor x = numbers(node, 0);
  const int64_t axis = node.integer("axis", -1);
  const bool spans_later_axes = node.required<int64_t>("opset") < 13;
  return requantized(node,
                     spans_later_axes ? reshape(softmax(flatten(x, axis)), x.shape()) : softmax(x, axis), 3);
}

Results gemm(Call& node) {
  const auto operand = [&](size_t input, std::string_view transposes) {
    return subtract_zero_point(node.flag(transposes) ? transpose(node[input]) : node[input],
                               parameter(node, input + 2));
  };
  const Tensor sums = matmul(operand(0, "transA"), operand(3, "transB"));
  const Tensor scale = scalar_if_single(node[1]) * scalar_if_single(node[4]) * node.number("alpha", 1);
  const Tensor y = (node.has(6) ? sums + node[6] : sums) * scale;
  return node.has(7) ? requantized(node, y, 7) : y;
}

Results matmul_to_float(Call& node) {
  const Tensor sums = matmul(subtract_zero_point(node[0], parameter(node, 4)),
                             subtract_zero_point(node[1], parameter(node, 5)));
  const Tensor y = sums * (widened(scalar_if_single(node[2])) * widened(scalar_if_single(node[3])));
  return cast(node.has(6) ? y + widened(node[6]) : y, node[2].dtype());
}

Results dynamic_matmul(Call& node) {
  const Tensors a = quantize_dynamically(node[0]);
  const Tensor sums =
      matmul(subtract_zero_point(a[0], a[2]), subtract_zero_point(node[1], parameter(node, 3)));
  const Tensor y = sums * (a[1] * scalar_if_single(node[2]));
  return node.has(4) ? y + node[4] : y;
}

Results convolution(Call& node) {
  if (!node.flag("channels_last")) return convert_as("QLinearConv", node);
  node.replace(0, moveaxis(node[0], -1, 1));
  return moveaxis(convert_as("QLinearConv", node).first(), 1, -1);
}

Results max_pool_with_channels_last(Call& node) {
  node.replace(0, moveaxis(node[0], -1, 1));
  return moveaxis(convert_as("MaxPool", node).first(), 1, -1);
}

Results matmul_of_words(Call& node) {
  const DType sums =
      is_signed_integer(node[0].dtype()) || is_signed_integer(node[1].dtype()) ? DType::i32 : DType::u32;
  return matmul(cast(node[0], sums), cast(node[1], sums));
}

}  // namespace

Operators contrib_quantization_operators() {
  return {
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul},
      {"com.microsoft.MatMulInteger16", matmul_of_words},
      {"com.microsoft.MatMulIntegerToFloat", matmul_to_float},
      {"com.microsoft.NhwcMaxPool", max_pool_with_channels_last},
      {"com.microsoft.QGemm", gemm},
      {"com.microsoft.QLinearAdd",
       [](Call& node) -> Results { return requantized(node, numbers(node, 0) + numbers(node, 3), 6); }},
      {"com.microsoft.QLinearAveragePool", average_pool},
      {"com.microsoft.QLinearConcat", concatenate},
      {"com.microsoft.QLinearConv", convolution},
      {"com.microsoft.QLinearGlobalAveragePool", global_average_pool},
      {"com.microsoft.QLinearLeakyRelu",
       [](Call& node) -> Results {
         return requantized(node, leaky_relu(numbers(node, 0), node.number("alpha", 0.01)), 3);
       }},
      {"com.microsoft.QLinearMul",
       [](Call& node) -> Results { return requantized(node, numbers(node, 0) * numbers(node, 3), 6); }},
      {"com.microsoft.QLinearSigmoid",
       [](Call& node) -> Results { return requantized(node, sigmoid(numbers(node, 0)), 3); }},
      {"com.microsoft.QLinearSoftmax", softmax_of_bytes},
      {"com.microsoft.QLinearWhere",
       [](Call& node) -> Results {
         return requantized(node, where(node[0], numbers(node, 1), numbers(node, 4)), 7, 1);
       }},
  };
}

}  // namespace kiln::onnx
