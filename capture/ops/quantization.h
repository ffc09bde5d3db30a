// Ops on the narrow types and the block formats, which hold numbers but cannot be computed on.
#pragma once

#include "kiln/capture/ops/windows.h"

namespace kiln::ops {

/// `cast`, except that a number beyond the range of a narrow float becomes its nearest finite value.
Tensor saturating_cast(const Operand& x, DType dtype);

/// A constant as blocks along its last axis, with the scales that give the least squared error.
Tensor quantize_blocks(const Operand& x, DType format);
/// The numbers that blocks hold, as f32. Products, sums and lookups decode them as they go.
Tensor dequantize_blocks(const Operand& blocks);
/// `linear` with a weight of blocks, [outputs, blocks]. For speed it rounds `x` to 8 bits, with a scale
/// for each 32.
Tensor quantized_linear(const Operand& x, const Operand& weight, const OptionalTensor& bias = {});

/// `round(x / scale) + zero_point`, saturated to `dtype`. A narrow float takes the nearest value instead.
Tensor quantize(const Operand& x, const Operand& scale, DType dtype, const OptionalTensor& zero_point = {});
/// `x` as u8, with the scale and the zero point that span its range and zero.
Tensors quantize_dynamically(const Operand& x);
/// `(x - zero_point) * scale`. A matmul or convolution of two such tensors of bytes runs on the integers.
Tensor dequantize(const Operand& x, const Operand& scale, const OptionalTensor& zero_point = {});
/// `x - zero_point` as i32, for products of bytes that are to give integers.
Tensor subtract_zero_point(const Operand& x, const OptionalTensor& zero_point = {});

// `log2_scale` is an integer of one element, which is clamped to [-126, 127]. The result is multiplied by
// that power of two.

Tensor pow2scale_cast_to_fp8(const Operand& x, DType dtype, const Operand& log2_scale);
Tensor pow2scale_cast_from_fp8(const Operand& x, const Operand& log2_scale, DType dtype = DType::f32);
/// These take 8-bit floats and give f16. They sum in f32.
///@{
Tensor matmul_pow2scaled(const Operand& a, const Operand& b, const Operand& log2_scale);
Tensor conv_pow2scaled(const Operand& x, const Operand& weight, const Operand& log2_scale,
                       const WindowOptions& options = {}, int64_t groups = 1);
Tensor conv_transpose_pow2scaled(const Operand& x, const Operand& weight, const Operand& log2_scale,
                                 const WindowOptions& options = {}, int64_t groups = 1);
///@}

}  // namespace kiln::ops
