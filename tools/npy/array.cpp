#include "kiln/tools/npy/array.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "kiln/support/concat.h"
#include "kiln/support/tensor_bytes.h"

namespace kiln::tools {

Array::Array(DType dtype, std::vector<int64_t> shape) : dtype_(dtype), shape_(std::move(shape)) {
  const std::optional<int64_t> size = tensor_bytes(dtype_, shape_);
  if (!size) refuse({"no tensor can have the shape [", comma_separated(shape_), "]"});
  storage_.resize(*size);
}

Array f32_to_bf16(const runtime::TensorView& tensor) {
  Array result(DType::bf16, {tensor.shape.begin(), tensor.shape.end()});
  std::ranges::transform(tensor.as<float>(), result.elements<uint16_t>().begin(), [](float value) {
    const auto bits = std::bit_cast<uint32_t>(value);
    const uint32_t quiet_nan = bits | 0x400000, nearest_even = bits + 0x7fff + (bits >> 16 & 1);
    return static_cast<uint16_t>((std::isnan(value) ? quiet_nan : nearest_even) >> 16);
  });
  return result;
}

Array bf16_to_f32(const runtime::TensorView& tensor) {
  Array result(DType::f32, {tensor.shape.begin(), tensor.shape.end()});
  const std::span halves(static_cast<const uint16_t*>(tensor.data), tensor.element_count());
  std::ranges::transform(halves, result.elements<uint32_t>().begin(),
                         [](uint32_t half) { return half << 16; });
  return result;
}

}  // namespace kiln::tools
