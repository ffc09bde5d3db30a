#include "kiln/ir/primitives/generators.h"

#include "kiln/ir/shape/index_map.h"

namespace kiln {

TensorType Constant::infer(Inference& in) const {
  in.expect_operands(0);
  return value.type();
}

TensorType Dims::infer(Inference& in) const {
  in.expect_operands(0);
  if (dtype != DType::i64 && dtype != DType::i32) fail("expected i32 or i64, got {}", dtype);
  if (product(shape) != std::ssize(values)) fail("{} values do not fill {}", values.size(), to_string(shape));
  if (dtype == DType::i32)
    for (const Dim value : values) {
      in.require_at_most(value, INT32_MAX, "a size that the model keeps in 32 bits must fit them");
      in.require_at_most(INT32_MIN, value, "a size that the model keeps in 32 bits must fit them");
    }
  return {dtype, to_shape(shape)};
}

TensorType Iota::infer(Inference& in) const {
  in.expect_operands(0);
  if (shape.size() != strides.size()) fail("expected one stride for each axis");
  return {DType::i64, shape};
}

Array Iota::evaluate(const Evaluation& in) const {
  return Array::of(DType::i64, in.result_shape(),
                   Strides::of({shape, strides, offset}, in.environment.symbols).offsets());
}

TensorType Empty::infer(Inference& in) const {
  in.expect_operands(0);
  return {dtype, shape};
}

}  // namespace kiln
