#pragma once

#include "kiln/ir/op.h"

namespace kiln {

/// How many elements of `dtype` a dot-product instruction takes from each four bytes.
inline int64_t elements_in_word(DType dtype) { return 4 / size_of(dtype); }

/// Two bytes up to this size, times any two i8, have a sum that fits 16 bits.
inline constexpr int largest_clipped_byte = 127;

/// A cast from bytes or i16 to i32, or from bf16 to f32, that is never folded. It shows a matmul or
/// convolution that it may multiply the narrow numbers themselves.
struct Widen {
  /// A hint, which changes no result: few of the bytes are above `largest_clipped_byte`, as after a ReLU.
  bool mostly_small = false;

  Attributes attributes() { return {{"mostly_small", &mostly_small}}; }
  static std::string_view name() { return "widen"; }
  static constexpr OpKind kind = OpKind::unpacking;
  static constexpr bool has_gradient = false;
  static DType type_of(DType narrow) {
    if (narrow != DType::u8 && narrow != DType::i8 && narrow != DType::i16 && narrow != DType::bf16)
      fail("expected u8, i8, i16 or bf16, got {}", narrow);
    return narrow == DType::bf16 ? DType::f32 : DType::i32;
  }
  static Array apply(const Array& narrow) {
    return Array::of(type_of(narrow.dtype()), narrow.shape(), narrow.values<double>());
  }

  TensorType infer(Inference& in) const {
    in.expect_operands(1);
    return {type_of(in[0].dtype), in[0].shape};
  }
  Array evaluate(const Evaluation& in) const { return apply(in[0]); }
};

}  // namespace kiln
