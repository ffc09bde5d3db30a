#pragma once

#include "kiln/ir/op.h"

namespace kiln {

/// The same bits as another element type of the same size. Kernels hold half types as f32, so a NaN of those
/// may lose its payload.
struct Bitcast {
  DType to = DType::f32;

  static std::string_view name() { return "bitcast"; }
  static constexpr OpKind kind = OpKind::element;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"to", &to}}; }
  TensorType infer(Inference& in) const {
    in.expect_operands(1);
    if (bits_of(to) != bits_of(in[0].dtype) || to == DType::boolean || in[0].dtype == DType::boolean)
      fail("the bits of {} cannot be read as {}", in[0].dtype, to);
    return {to, in[0].shape};
  }
  Array evaluate(const Evaluation& in) const {
    return Array(to, in[0].shape(), in[0].bytes(), nullptr).copy();
  }
};

}  // namespace kiln
