#include "kiln/capture/ops/quantization.h"

#include "kiln/capture/ops/creation.h"
#include "kiln/capture/ops/elementwise.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/capture/ops/linalg.h"
#include "kiln/capture/ops/reductions.h"
#include "kiln/capture/ops/shape.h"
#include "kiln/ir/data/narrow.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/bitcast.h"
#include "kiln/ir/primitives/dequantize.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/ir/primitives/widen.h"

namespace kiln::ops {
namespace {

void require_fp8(DType dtype) {
  if (!is_float(dtype) || bits_of(dtype) != 8) refuse("expected an 8-bit float type, got {}", dtype);
}

Tensor from_fp8(const Tensor& x) {
  require_fp8(x.dtype());
  return cast(x, DType::f32);
}

/// Made from its bits, so that it is exact.
Tensor power_of_two(const Tensor& exponent) {
  if (!is_integer(exponent.dtype()) || exponent.type().elements() != 1)
    refuse("expected one integer as log2_scale, got {}", exponent.type());
  const Tensor biased = clip(cast(reshape(exponent, {}), DType::i64), -126, 127) + 127;
  return emit(Bitcast{DType::f32}, {cast(biased << 23, DType::i32)});
}

}  // namespace

Tensor saturating_cast(const Operand& x, DType dtype) {
  if (!is_narrow(dtype) || !is_float(dtype)) return cast(x, dtype);
  return cast(clip(widened(x), lowest_narrow(dtype), highest_narrow(dtype)), dtype);
}

Tensor quantize_blocks(const Operand& x, DType format) {
  Recording& recording = Recording::current();
  const std::optional<Literal> numbers = known_literal(recording.value_of(x));
  if (!numbers) refuse("only a constant can be quantized to blocks");
  try {
    return constant(kiln::quantize(*numbers, format, recording.source()));
  } catch (const Error& error) {
    refuse("{}", error.what());
  }
}

Tensor dequantize_blocks(const Operand& blocks) { return emit(Dequantize{}, {blocks}); }

Tensor rounded_for(const Tensor& x, DType format) {
  const RowChunk chunk{8, format};
  const Tensor rows = reshape(x, {product(part(x.shape(), 0, -1)), x.size(-1)});
  return reshape(emit(UnpackRows{chunk}, {emit(PackRows{chunk}, {rows})}), x.shape());
}

Tensor quantized_linear(const Operand& x, const Operand& weight, const OptionalTensor& bias) {
  require_rank(x, 1, unbounded, "an input");
  require_rank(weight, 2, 2, "a weight");
  const Tensor rows = reshape(x.as(DType::f32), {product(part(x.shape(), 0, -1)), x.size(-1)});
  const Tensor weights = transpose(dequantize_blocks(weight));
  require_equal(rows.size(1), weights.size(0), "the input must be as wide as the weight's rows");
  const Tensor products = emit(Matmul{}, {rounded_for(rows, weight.dtype()), weights});
  const Tensor y = reshape(products, with_size(x.shape(), -1, weight.size(0)));
  return narrowed(bias ? y + *bias : y, x);
}

Tensor quantize(const Operand& x, const Operand& scale, DType dtype, const OptionalTensor& zero_point) {
  const Tensor exact = widened(x) / scale, steps = is_float(dtype) ? exact : round(exact);
  return saturating_cast(zero_point ? steps + widened(*zero_point) : steps, dtype);
}

Tensors quantize_dynamically(const Operand& x) {
  const Tensor low = minimum(amin(x), 0), range = maximum(amax(x), 0) - low;
  const Tensor scale = where(range == 0, 1, range / 255), zero_point = cast(round(-low / scale), DType::u8);
  return {quantize(x, scale, DType::u8, zero_point), scale, zero_point};
}

Tensor subtract_zero_point(const Operand& x, const OptionalTensor& zero_point) {
  if (!is_integer(x.dtype()) || (zero_point && !is_integer(zero_point->dtype())))
    refuse("expected integers and a zero point of integers, got {}",
           is_integer(x.dtype()) ? zero_point->type() : x.type());
  const DType byte = is_signed_integer(x.dtype()) ? DType::i8 : DType::u8;
  const Tensor wide = size_of(x.dtype()) == 1 ? emit(Widen{}, {cast(x, byte)}) : cast(x, DType::i32);
  return zero_point ? wide - cast(*zero_point, DType::i32) : wide;
}

Tensor dequantize(const Operand& x, const Operand& scale, const OptionalTensor& zero_point) {
  const bool has_small_integers =
      is_integer(x.dtype()) && size_of(x.dtype()) < 4 && !(zero_point && is_float(zero_point->dtype()));
  const Tensor steps = has_small_integers ? cast(subtract_zero_point(x, zero_point), DType::f32)
                       : zero_point       ? widened(x) - widened(*zero_point)
                                          : widened(x);
  return scale.is_weak() ? steps * scale : narrowed(steps * widened(scale), scale);
}

Tensor pow2scale_cast_to_fp8(const Operand& x, DType dtype, const Operand& log2_scale) {
  require_fp8(dtype);
  return cast(widened(x) * power_of_two(log2_scale), dtype);
}

Tensor pow2scale_cast_from_fp8(const Operand& x, const Operand& log2_scale, DType dtype) {
  return cast(from_fp8(x) * power_of_two(log2_scale), dtype);
}

Tensor matmul_pow2scaled(const Operand& a, const Operand& b, const Operand& log2_scale) {
  return cast(matmul(from_fp8(a), from_fp8(b)) * power_of_two(log2_scale), DType::f16);
}

Tensor conv_pow2scaled(const Operand& x, const Operand& weight, const Operand& log2_scale,
                       const WindowOptions& options, int64_t groups) {
  return cast(conv(from_fp8(x), from_fp8(weight), {}, options, groups) * power_of_two(log2_scale),
              DType::f16);
}

Tensor conv_transpose_pow2scaled(const Operand& x, const Operand& weight, const Operand& log2_scale,
                                 const WindowOptions& options, int64_t groups) {
  return cast(conv_transpose(from_fp8(x), from_fp8(weight), {}, options, groups) * power_of_two(log2_scale),
              DType::f16);
}

}  // namespace kiln::ops
