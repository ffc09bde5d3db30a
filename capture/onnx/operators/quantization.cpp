#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"

namespace kiln::onnx {
namespace {

using namespace ops;

/// A scale or a zero point, spread over the axis or the blocks that it belongs to.
Tensor spread(Call& node, const Tensor& parameter) {
  const Tensor x = node[0];
  const int64_t axis = node.integer("axis", 1), block = node.integer("block_size", 0);
  if (parameter.type().elements() == 1) return reshape(parameter, {});
  if (block == 0) {
    require_equal(parameter.type().elements(), x.size(axis),
                  "there must be a scale for each position of the axis");
    return along_axis(parameter, axis, x.rank());
  }
  return broadcast_to(narrow(repeat_interleave(parameter, block, axis), axis, 0, x.size(axis)), x.shape());
}

/// The cast saturates.
Tensor quantized(const Tensor& steps, const Tensor& zero_point) {
  return cast(round(widened(steps)) + zero_point, zero_point.dtype());
}

Results quantize_linear(Call& node) {
  const bool saturates = node.integer("saturate", 1) != 0;
  const DType output = node.dtype("output_dtype", DType::u8),
              precision = node.dtype("precision", float_type(node[1].dtype()));
  const Tensor steps = cast(node[0], precision) / cast(spread(node, node[1]), precision);
  const Tensor zero_point = node.has(2) ? spread(node, node[2]) : zeros({}, output);
  const DType dtype = zero_point.dtype();
  if (is_integer(dtype)) return quantized(steps, zero_point);
  const Tensor shifted = node.has(2) ? widened(steps) + widened(zero_point) : steps;
  return saturates ? saturating_cast(shifted, dtype) : cast(shifted, dtype);
}

Results dequantize_linear(Call& node) {
  // Each is widened before it is spread, while it is still small enough to be folded.
  const auto wide = [](const Tensor& x) { return is_integer(x.dtype()) ? cast(x, DType::i32) : widened(x); };
  const bool has_blocks = node.integer("block_size", 0) != 0;
  const OptionalTensor zero_point =
      node.has(2) ? OptionalTensor(spread(node, has_blocks ? wide(node[2]) : node[2])) : std::nullopt;
  return cast(dequantize(node[0], spread(node, widened(node[1])), zero_point),
              node.dtype("output_dtype", node[1].dtype()));
}

/// A parameter of `x` that may be a vector along `axis`.
Tensor aligned(const Tensor& parameter, const Tensor& x, int64_t axis) {
  if (parameter.type().elements() == 1) return reshape(parameter, {});
  return parameter.rank() == 1 ? along_axis(parameter, axis, x.rank()) : parameter;
}

/// An input as i32, less its zero point.
Tensor centred(Call& node, size_t input, size_t zero_point, int64_t axis) {
  const Tensor x = node[input];
  return subtract_zero_point(
      x, node.has(zero_point) ? OptionalTensor(aligned(node[zero_point], x, axis)) : std::nullopt);
}

/// For the operators whose inputs are two operands and the result, each with a scale and a zero point.
Results requantized(Call& node, const Tensor& sums, int64_t first_axis, int64_t second_axis) {
  const auto scale = [&](size_t input, int64_t axis) { return widened(aligned(node[input], sums, axis)); };
  return quantized(sums * (scale(1, first_axis) * scale(4, second_axis) / scale(6, first_axis)),
                   aligned(node[7], sums, first_axis));
}

}  // namespace

Operators quantization_operators() {
  return {
      {"ConvInteger",
       [](Call& node) -> Results {
         return convolve(node, centred(node, 0, 2, 1), centred(node, 1, 3, 0), {});
       }},
      {"DequantizeLinear", dequantize_linear},
      {"DynamicQuantizeLinear", [](Call& node) -> Results { return quantize_dynamically(node[0]); }},
      {"MatMulInteger",
       [](Call& node) -> Results { return matmul(centred(node, 0, 2, -2), centred(node, 1, 3, -1)); }},
      {"QLinearConv",
       [](Call& node) -> Results {
         return requantized(
             node, convolve(node, centred(node, 0, 2, 1), centred(node, 3, 5, 0), node.optional(8)), 1, 1);
       }},
      {"QLinearMatMul",
       [](Call& node) -> Results {
         return requantized(node, matmul(centred(node, 0, 2, -2), centred(node, 3, 5, -1)), -2, -1);
       }},
      {"QuantizeLinear", quantize_linear},
      {"com.microsoft.DequantizeLinear", dequantize_linear},
      {"com.microsoft.QuantizeLinear", quantize_linear},
  };
}

}  // namespace kiln::onnx
