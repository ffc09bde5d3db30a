// The operators on weights of a few bits, with a scale for each block, that ONNX Runtime's quantisers write.

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/data/blocks.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/generators.h"

namespace kiln::onnx {
namespace {

using namespace ops;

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
  node.assume("weight_prepacked", 0);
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
  if (node.has(4)) {
    // GPTQ reorders the rows, and this input names each one's group.
    const auto of_rows = [&](const Tensor& x) {
      return take(x, narrow(node[4], 0, 0, depth), 1, NegativeIndex::out_of_range);
    };
    y = linear(
        y, narrow(flatten(split_bytes(bytes, bits), 1), 1, 0, depth) * of_rows(scales) + of_rows(offsets));
  } else if (bits == 4 && group >= 32 && nibbles && known_scales && known_offsets) {
    const TensorType type{DType::q4_f32, {columns, groups * (group / 32)}};
    const auto recipe = [=] {
      return to_blocks(nibbles->array(), known_scales->array(), known_offsets->array());
    };
    const Tensor blocks = constant(Literal(type, recipe, known_offsets->recipe_depth() + 1));
    y = pad(y, Shape(y.rank()), with_size(Shape(y.rank()), -1, groups * group - depth), 0);
    y = rounds_input ? quantized_linear(y, blocks) : linear(y, dequantize_blocks(blocks));
  } else {
    const Tensor zeros = zero.rank() == 0 ? zero : unsqueeze(zero, {2});
    const Tensor weights = (split_bytes(bytes, bits) - cast(zeros, DType::f32)) * unsqueeze(scales, {2});
    y = linear(y, narrow(flatten(weights, 1), 1, 0, depth));
  }
  return cast(node.has(5) ? y + widened(node[5]) : y, node[0].dtype());
}

/// The numbers that the sixteen codes of bitsandbytes stand for.
Tensor bnb4_levels(int64_t quant_type) {
  const std::vector<double> fp4{0,    1.0 / 192,  2.0 / 3,  1,  1.0 / 3,  0.5,  1.0 / 6,  0.25,
                                -0.0, -1.0 / 192, -2.0 / 3, -1, -1.0 / 3, -0.5, -1.0 / 6, -0.25};
  const std::vector<double> nf4{-1.0,
                                -0.6961928009986877,
                                -0.5250730514526367,
                                -0.39491748809814453,
                                -0.28444138169288635,
                                -0.18477343022823334,
                                -0.09105003625154495,
                                0.0,
                                0.07958029955625534,
                                0.16093020141124725,
                                0.24611230194568634,
                                0.33791524171829224,
                                0.44070982933044434,
                                0.5626170039176941,
                                0.7229568362236023,
                                1.0};
  if (quant_type != 0 && quant_type != 1)
    fail("expected quant_type 0 for FP4 or 1 for NF4, got {}", quant_type);
  return constant(Array::of(DType::f32, {16}, quant_type == 0 ? fp4 : nf4));
}

Results matmul_bnb4(Call& node) {
  const Dim depth = node.required<int64_t>("K"), columns = node.required<int64_t>("N"),
            count = depth * columns;
  const int64_t block = node.required<int64_t>("block_size");
  if (block < 1) fail("the block size must be positive, got {}", block);
  node.ignore("training_mode");  // it only keeps the weights from being packed ahead
  const Tensor bytes = flatten(node[1]);
  const Tensor codes = narrow(flatten(stack({bytes >> 4, bytes & 15}, 1)), 0, 0, count);
  const Tensor scales = narrow(repeat_interleave(widened(flatten(node[2])), block, 0), 0, 0, count);
  const Tensor weights =
      reshape(take(bnb4_levels(node.required<int64_t>("quant_type")), codes) * scales, {columns, depth});
  return narrowed(matmul(widened(node[0]), node.flag("transB", true) ? transpose(weights) : weights),
                  node[0]);
}

/// Only the rows that are asked for are decoded.
Results gather_block_quantized(Call& node) {
  const Tensor data = node[0], indices = node[1];
  const int64_t axis = axis_index(node.integer("gather_axis", 0), data.rank());
  const int64_t blocked = axis_index(node.integer("quantize_axis", 1), data.rank()),
                bits = node.integer("bits", 4);
  const bool is_packed = data.dtype() == DType::u8;
  if (is_packed && bits != 2 && bits != 4 && bits != 8) fail("expected 2, 4 or 8 bits, got {}", bits);
  const auto unpacked = [&](const Tensor& x) {
    return x.dtype() == DType::u8 && bits < 8 ? split_bytes(x, bits) : x;
  };
  const Tensor codes = widened(unpacked(take(data, indices, axis)));
  const int64_t stated = node.integer("block_size", 128),
                blocked_after = blocked + (blocked > axis ? indices.rank() - 1 : 0);
  const Dim block = stated > 0 ? stated : data.size(blocked);

  const auto for_each_code = [&](const Tensor& parameters) {
    if (axis == blocked)
      return widened(take(parameters,
                          floor_divide(where(indices < 0, indices + data.size(axis), indices), block), axis));
    const Tensor rows = parameters.size(axis) == 1 ? take(parameters, zeros_like(indices), axis)
                                                   : take(parameters, indices, axis);
    return narrow(repeat_interleave(widened(unpacked(rows)), block, blocked_after), blocked_after, 0,
                  codes.size(blocked_after));
  };
  const Tensor zero =
      node.has(3) ? for_each_code(node[3]) : full({}, is_packed ? 1 << (bits - 1) : 0, DType::f32);
  return cast((codes - zero) * for_each_code(node[2]), node[2].dtype());
}

}  // namespace

Operators contrib_weight_operators() {
  return {
      {"com.microsoft.GatherBlockQuantized", gather_block_quantized},
      {"com.microsoft.MatMulBnb4", matmul_bnb4},
      {"com.microsoft.MatMulNBits", matmul_n_bits},
  };
}

}  // namespace kiln::onnx
