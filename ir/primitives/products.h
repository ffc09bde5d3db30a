// Products of matrices. Operands have the same batch axes; broadcasting is explicit.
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
  int64_t window = 0;   // unless it is 0, a causal query sees only the last so many of its keys
  double softcap = 0;   // unless it is 0, a scaled product x becomes `softcap * tanh(x / softcap)`
  /// Sinks [batch..., s, 1] follow the biases. Each is one more score for its query, and has no value.
  bool has_sinks = false;
  /// Starts and lengths, i64 [batch..., 1, 1], come last. Each batch has only that run of the keys, as far as
  /// they reach, and counts its keys from there.
  bool is_ragged = false;

  static std::string_view name() { return "attention"; }
  static constexpr OpKind kind = OpKind::strided_anchor;
  static constexpr bool has_gradient = true;
  Attributes attributes() {
    return {{"scale", &scale},       {"causal", &causal},
            {"diagonal", &diagonal}, {"undefined_rows", Choice(&undefined_rows, undefined_rows_names)},
            {"in_i16", &in_i16},     {"window", &window},
            {"softcap", &softcap},   {"sinks", &has_sinks},
            {"ragged", &is_ragged}};
  }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return {.multiply_adds = (in[0].elements() + out.elements()) * most_keys_seen(in[1].shape.end()[-2])};
  }

  Dim most_keys_seen(Dim keys) const { return window > 0 ? min(keys, window) : keys; }
  int64_t operands_after_biases() const { return (has_sinks ? 1 : 0) + (is_ragged ? 2 : 0); }
  template <class T>
  std::vector<T> biases_among(const std::vector<T>& operands) const {
    return part(operands, 3, std::ssize(operands) - operands_after_biases());
  }
  template <class T>
  const T& sinks_among(const std::vector<T>& operands) const {
    return operands.end()[-operands_after_biases()];
  }
};

}  // namespace kiln
