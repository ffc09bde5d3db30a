#pragma once

#include "kiln/ir/primitives/rows.h"

namespace kiln {

/// (x, nodes, leaves, trees): sends each row of x down decision trees, and reduces the leaves that it
/// reaches.
///
///   x       f32 or f64 [rows, columns]
///   nodes   integers as wide as x's floats [leaves + splits, 4]: the `Field`s
///   leaves  floats [leaves, width]
///   trees   i32 [groups, trees, 2]: each tree's root, and one past its last split
///   result  [rows, groups, width], reduced over each group's trees in their order
///
/// Nodes are numbered from `-leaves` on, so the negative ones are the leaves, and those are their own
/// children. A split's other children come after it in its tree. All but x must be constants.
struct Forest {
  /// A row goes to `at_most` if its value in `column` is at most the float whose bits are `threshold`.
  /// Otherwise it goes to `otherwise`, as a NaN always does.
  enum Field : uint8_t { threshold, column, otherwise, at_most, field_count };

  Reduction reduction = Reduction::sum;

  static std::string_view name() { return "forest"; }
  static constexpr OpKind kind = OpKind::strided_anchor;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"reduction", Choice(&reduction, reduction_names)}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  static Arithmetic arithmetic(const Types& in, const TensorType& out);

  static DType word_for(DType floats) { return floats == DType::f64 ? DType::i64 : DType::i32; }
  /// About how many splits a row passes in one tree.
  static int64_t usual_depth(const Types& in);
  static int64_t splits_in_a_tree(const Types& in);
  /// Throws unless every path stays within the tables and ends in a leaf. Kernels rely on that.
  static void expect_well_formed(const Array& nodes, const Array& trees, int64_t leaves, int64_t columns);
};

}  // namespace kiln
