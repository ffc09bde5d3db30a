#include "kiln/capture/gguf/weights.h"

#include "kiln/capture/ops.h"
#include "kiln/ir/data/blocks.h"

namespace kiln::gguf {

Shape Weights::shape_of(const std::string& name) const {
  const TensorType& type = file_.tensor(name).type();
  return (is_block(type.dtype) ? numbers_in(type) : type).shape;
}

const Literal& Weights::get(const std::string& name, const Shape& shape) {
  if (shape_of(name) != shape)
    fail("tensor '{}': expected the shape {}, got {}", name, to_string(shape), to_string(shape_of(name)));
  const Literal& literal = file_.tensor(name);
  if (is_integer(literal.type().dtype))
    fail("tensor '{}': expected floats or blocks, got {}", name, literal.type().dtype);
  used_.insert(name);
  return literal;
}

Tensor Weights::numbers(const std::string& name, const Shape& shape) {
  const Tensor stored = ops::constant(get(name, shape));
  return is_block(stored.dtype()) ? ops::dequantize_blocks(stored) : ops::cast(stored, DType::f32);
}

void Weights::expect_all_used(std::string_view architecture) const {
  for (const auto& named : file_.tensors)
    if (!used_.contains(named.first))
      fail("the tensor '{}' is no part of the {} architecture that Kiln knows", named.first, architecture);
}

}  // namespace kiln::gguf
