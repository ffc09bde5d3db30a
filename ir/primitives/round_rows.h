// Rows of integers, each with a scale of its own, for products in i16 and in bytes.
#pragma once

#include "kiln/ir/primitives/widen.h"

namespace kiln {

/// Rounds each row of f32, which is its last `rank` axes, to multiples of a *step*. The result has one axis
/// for a row: its integers, zeros up to a whole word, and a last word. That holds the step as a bf16, and
/// then the zero point. A NaN or an infinity makes its row's step a NaN.
///
/// A row of i16 is scaled to a Euclidean `length`, or less if an element would not fit. One of u8 spans its
/// range, which always includes zero.
struct RoundRows {
  /// By Cauchy and Schwarz, a sum of products is at most the product of two lengths. With what rounding adds
  /// to the longest rows, these two keep it within 32 bits. No element of the shorter can be too large.
  static constexpr int64_t length_of_inputs = 32'600, length_of_weights = 65'400, longest_row = 1 << 16;
  /// Beyond these, a sum of squares in f32 may have overflowed or lost its terms.
  static constexpr double least_squares = 0x1p-100, most_squares = 0x1p120;
  /// Its inverse is finite.
  static constexpr double least_step = 0x1p-126;
  /// Rounding the zero point takes one of the 255.
  static constexpr int steps_of_bytes = 254;

  DType to = DType::i16;
  int64_t rank = 1;
  int64_t length = length_of_inputs;

  static std::string_view name() { return "round_rows"; }
  static constexpr OpKind kind = OpKind::packing_anchor;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"to", &to}, {"rank", &rank}, {"length", &length}}; }
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return a_few_operations_each(in[0], out);
  }

  /// The numbers in a row of an operand of this shape.
  int64_t depth_of(const Shape& shape) const { return product(part(shape, -rank)).constant(); }
  /// The elements of a result's row that come before its last word.
  int64_t integers_for(int64_t depth) const { return depth + (-depth & (elements_in_word(to) - 1)); }
  int64_t elements_for(int64_t depth) const { return integers_for(depth) + elements_in_word(to); }
};

}  // namespace kiln
