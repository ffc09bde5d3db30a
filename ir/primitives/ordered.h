// Primitives that depend on the order of a row's elements. Their `axes` hold exactly one axis.
#pragma once

#include "kiln/ir/primitives/rows.h"

namespace kiln {

/// Each element becomes the reduction of its row up to and including it.
struct Accumulate {
  Reduction reduction = Reduction::sum;
  Ints axes;
  bool log = false;  // of a sum: its terms and results are logarithms

  static std::string_view name() { return "accumulate"; }
  static constexpr OpKind kind = OpKind::row_anchor;
  static constexpr bool has_gradient = true;
  Attributes attributes() {
    return {{"reduction", Choice(&reduction, reduction_names)}, {"axes", &axes}, {"log", &log}};
  }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return a_few_operations_each(in[0], out);
  }
};

/// The positions, as i64, of the first `count` elements of each row in sorted order. Equal elements keep
/// their order, and NaN is greater than every number.
struct Argsort {
  Ints axes;
  Dim count;
  bool descending = false;

  static std::string_view name() { return "argsort"; }
  static constexpr OpKind kind = OpKind::row_anchor;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"axes", &axes}, {"count", &count}, {"descending", &descending}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    // Sorting is scalar work: a few cycles for each element of the result, in each of about ten passes.
    return {.operations = in[0].elements() * 16 + out.elements() * 2048};
  }
};

}  // namespace kiln
