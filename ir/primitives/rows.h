// Primitives that work on rows: the elements that differ only along `axes`, which are ascending.
#pragma once

#include <array>

#include "kiln/ir/primitives/elementwise.h"

namespace kiln {

enum class Reduction : uint8_t { sum, product, min, max };
inline constexpr std::array<std::string_view, 4> reduction_names{"sum", "product", "min", "max"};

Fn combiner(Reduction reduction);
/// The scalar that reducing nothing gives.
Array identity_of(Reduction reduction, DType dtype);

/// The reduced axes stay, with size 1.
struct Reduce {
  Reduction reduction = Reduction::sum;
  Ints axes;

  static std::string_view name() { return "reduce"; }
  static constexpr OpKind kind = OpKind::row_anchor;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return {{"reduction", Choice(&reduction, reduction_names)}, {"axes", &axes}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return {.operations = max(in[0].elements(), out.elements())};
  }
};

struct Softmax {
  Ints axes;
  bool log = false;

  static std::string_view name() { return "softmax"; }
  static constexpr OpKind kind = OpKind::row_anchor;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return {{"axes", &axes}, {"log", &log}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& /*out*/) const {
    return {.operations = in[0].elements() * (info(Fn::exp).cost + 4)};
  }
};

/// `d / sqrt(mean(d * d) + epsilon)`, where `d` is `x - mean(x)` if centred (layer norm), else `x` (RMS
/// norm).
struct Normalize {
  Ints axes;
  double epsilon = 0;
  bool centred = true;

  static std::string_view name() { return "normalize"; }
  static constexpr OpKind kind = OpKind::row_anchor;
  static constexpr bool has_gradient = true;
  Attributes attributes() { return {{"axes", &axes}, {"epsilon", &epsilon}, {"centred", &centred}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return a_few_operations_each(in[0], out);
  }
};

/// The axes of a tensor of `rank` that are not among `axes`.
Ints other_axes(const Ints& axes, int64_t rank);

/// Replaces the values of a row with their softmax.
void apply_softmax(std::span<double> row, bool log = false);

}  // namespace kiln
