#include <algorithm>

#include "kiln/capture/onnx/operators.h"
#include "kiln/capture/onnx/operators/packed/decoders.h"
#include "kiln/capture/ops.h"
#include "kiln/capture/ops/emit.h"
#include "kiln/ir/primitives/generators.h"

namespace kiln::onnx {
namespace {

using namespace ops;

Results dequantize_packed(Call& node) {
  const std::string_view name = node.required<std::string_view>("format"), prefix = "gguf:";
  const auto format =
      name.starts_with(prefix) ? find_packed_format(name.substr(prefix.size())) : std::nullopt;
  if (!format) fail("the format '{}' is not supported", name);
  const Ints& sizes = node.required<Ints>("shape");
  if (sizes.empty() || std::ranges::min(sizes) < 0 || sizes.back() % format->numbers != 0)
    fail("the shape {} must end in whole blocks of {}", to_string(sizes), format->numbers);
  const Tensor bytes = node[0];
  if (bytes.dtype() != DType::u8) fail("expected bytes, got {}", bytes.type());
  const Shape shape = to_shape(sizes), in_blocks = with_size(shape, -1, sizes.back() / format->numbers);
  const Tensor rows = reshape(bytes, {product(in_blocks), format->bytes});
  const DType dtype = node.dtype("output_dtype", DType::f32);

  const auto* stored = Recording::current().value_of(bytes)->made_by<Constant>();
  if (!stored || !format->dtype) return cast(reshape(format->decode(rows), shape), dtype);
  const auto array = std::make_shared<Array>(stored->value.array());
  return cast(dequantize_blocks(constant(Array(*format->dtype, evaluate(in_blocks), array->bytes(), array))),
              dtype);
}

}  // namespace

Operators packed_weight_operators() {
  return {
      {"DequantizePacked", dequantize_packed},
  };
}

}  // namespace kiln::onnx
