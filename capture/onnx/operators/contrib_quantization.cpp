// The operators on quantised tensors that ONNX Runtime's tools write.

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/data/blocks.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/generators.h"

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

/// The integers of `bits` in each byte of the last axis, the lowest first.
Tensor split_bytes(const Tensor& bytes, int64_t bits) {
  const Tensor shifts = cast(arange(0, 8, bits), DType::u8);
  return flatten((unsqueeze(bytes, {-1}) >> shifts) & ((1 << bits) - 1), -2);
}

/// Blocks from [rows, groups, bytes] of nibbles, and a scale and an offset for each group.
Array to_blocks(const Array& nibbles, const Array& scales, const Array& offsets) {
  const BlockFormat& format = block_format(DType::q4_f32);
  const int64_t group_blocks = nibbles.shape()[2] * 2 / format.numbers, scale_bytes = sizeof(float);
  Array blocks(DType::q4_f32, {nibbles.shape()[0], nibbles.shape()[1] * group_blocks});
  std::vector<int> codes(format.numbers);
  for (int64_t i = 0, count = blocks.size(); i < count; ++i) {
    std::byte* block = blocks.writable_bytes() + i * format.bytes;
    std::ranges::copy(scales.bytes().subspan(i / group_blocks * scale_bytes, scale_bytes), block + format.d);
    std::ranges::copy(offsets.bytes().subspan(i / group_blocks * scale_bytes, scale_bytes),
                      block + *format.m);
    for (int j = 0; j < format.numbers; ++j)
      codes[j] = std::to_integer<int>(nibbles.bytes()[(i * format.numbers + j) / 2]) >> j % 2 * 4 & 15;
    write_integers(format.codes, codes, block);
  }
  return blocks;
}

Results matmul_n_bits(Call& node) {
  const int64_t depth = node.required<int64_t>("K"), columns = node.required<int64_t>("N");
  const int64_t bits = node.integer("bits", 4), group = node.required<int64_t>("block_size");
  if (bits != 2 && bits != 4 && bits != 8) fail("expected 2, 4 or 8 bits, got {}", bits);
  if (group < 16 || (group & (group - 1)) != 0)
    fail("the block size must be a power of two from 16 on, got {}", group);
  if (node.has(4)) fail("g_idx, which reorders the rows of the weights, is not supported");
  constexpr int64_t accuracy_of_int8 = 4;
  const bool rounds_input = node.integer("accuracy_level", 0) == accuracy_of_int8;
  require_equal(node[0].size(-1), depth, "the input must be K wide");

  const Dim groups = ceil_div(depth, group);
  const Tensor bytes = reshape(node[1], {columns, groups, group * bits / 8});
  if (bytes.dtype() != DType::u8) fail("expected weights of u8, got {}", bytes.dtype());
  const Tensor scales = cast(reshape(node[2], {columns, groups}), DType::f32);
  Tensor zero = node.has(3) ? reshape(node[3], {columns, -1}) : full({}, 1 << (bits - 1));
  if (zero.dtype() == DType::u8) zero = narrow(split_bytes(zero, bits), 1, 0, groups);
  const Tensor offsets = broadcast_to(-cast(zero, DType::f32) * scales, scales.shape());

  const auto known = [](const Tensor& x) { return known_literal(Recording::current().value_of(x)); };
  // Weights that only repeat a few numbers are not worth storing, and may be of any size.
  const bool is_stored = Recording::current().value_of(bytes)->made_by<Constant>() != nullptr;
  const auto nibbles = is_stored ? known(bytes) : std::nullopt, known_scales = known(scales),
             known_offsets = known(offsets);
  Tensor y = cast(node[0], DType::f32);
  if (bits == 4 && group >= 32 && nibbles && known_scales && known_offsets) {
    const TensorType type{DType::q4_f32, {columns, groups * (group / 32)}};
    const auto recipe = [=] {
      return to_blocks(nibbles->array(), known_scales->array(), known_offsets->array());
    };
    const Tensor blocks = constant(Literal(type, recipe, known_offsets->recipe_depth() + 1));
    y = pad(y, Shape(y.rank()), with_size(Shape(y.rank()), -1, groups * group - depth), 0);
    y = rounds_input ? quantized_linear(y, blocks) : linear(y, dequantize_blocks(blocks));
  } else {
    const Tensor weights = split_bytes(bytes, bits) * unsqueeze(scales, {2}) + unsqueeze(offsets, {2});
    y = linear(y, narrow(flatten(weights, 1), 1, 0, depth));
  }
  return cast(node.has(5) ? y + widened(node[5]) : y, node[0].dtype());
}

}  // namespace

Operators contrib_quantization_operators() {
  return {
      {"com.microsoft.DynamicQuantizeMatMul", dynamic_matmul},
      {"com.microsoft.MatMulIntegerToFloat", matmul_to_float},
      {"com.microsoft.MatMulNBits", matmul_n_bits},
      {"com.microsoft.QGemm", gemm},
      {"com.microsoft.QLinearAdd",
       [](Call& node) -> Results { return requantized(node, numbers(node, 0) + numbers(node, 3), 6); }},
      {"com.microsoft.QLinearAveragePool", average_pool},
      {"com.microsoft.QLinearConcat", concatenate},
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
