// Matrix products. Operands have the same batch axes; broadcasting is explicit.
#pragma once

#include <array>

#include "kiln/ir/op.h"

namespace kiln {

/// [batch..., m, k] times [batch..., k, n].
struct Matmul {
  static std::string_view name() { return "matmul"; }
  static constexpr OpKind kind = OpKind::strided_anchor;
  static constexpr bool has_gradient = true;
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return {.multiply_adds = out.elements() * in[0].shape.back()};
  }
};

/// What attention gives for a query whose softmax is undefined.
enum class UndefinedRows : uint8_t {
  nan,
  zero_if_masked,  // zero when every key is masked out
  zero,            // also when a score is NaN or infinite
};
inline constexpr std::array<std::string_view, 3> undefined_rows_names{"nan", "zero_if_masked", "zero"};

/// (queries [batch..., s, d], keys [batch..., t, d], values [batch..., t, e], any biases [batch..., s, t]):
/// `softmax(scale * (queries * keys') + biases...) * values`. The biases are added in turn, and may be f32
/// where the rest is of a half type.
struct Attention {
  double scale = 1;
  bool causal = false;  // query i sees only the keys up to i + diagonal
  Dim diagonal;
  UndefinedRows undefined_rows = UndefinedRows::nan;
  bool in_i16 = false;  // a kernel may round the operands of both products, which the interpreter does not

  static std::string_view name() { return "attention"; }
  static constexpr OpKind kind = OpKind::strided_anchor;
  static constexpr bool has_gradient = true;
  Attributes attributes() {
    return {{"scale", &scale},
            {"causal", &causal},
            {"diagonal", &diagonal},
            {"undefined_rows", Choice(&undefined_rows, undefined_rows_names)},
            {"in_i16", &in_i16}};
  }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return {.multiply_adds = (in[0].elements() + out.elements()) * part(in[1].shape, -2).front()};
  }
};

}  // namespace kiln
