#pragma once

#include "kiln/ir/op.h"

namespace kiln {

/// (boxes, counts, limit, overlap): non-maximum suppression. It goes through the first `count` boxes of each
/// row and takes up to `limit`, but none whose intersection over union with a taken one exceeds `overlap`.
///
///   boxes    f32 or f64 [rows, boxes, 4]: the lower corner, then the upper one
///   counts   i64 [rows]
///   limit    an i64
///   overlap  a float of the boxes' type
///   result   bool [rows, boxes]: whether the box is taken
struct Suppress {
  static std::string_view name() { return "suppress"; }
  static constexpr OpKind kind = OpKind::strided_anchor;
  static constexpr bool has_gradient = false;
  static Attributes attributes() { return {}; }
  static TensorType infer(Inference& in);
  static Array evaluate(const Evaluation& in);
  static Arithmetic arithmetic(const Types& /*in*/, const TensorType& out) {
    // How many are taken depends on the data, and is seldom more than a few hundred.
    return {.operations = out.elements() * min(out.shape[1], 256) * 12};
  }
};

}  // namespace kiln
