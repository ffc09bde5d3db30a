#pragma once

#include "kiln/ir/op.h"

namespace kiln {

/// f32 [rows, depth] to blocks of q8_0, while the model runs. A block's largest magnitude becomes 127 steps.
struct RoundBlocks {
  static constexpr DType format = DType::q8_0;

  static std::string_view name() { return "round_blocks"; }
  static constexpr OpKind kind = OpKind::packing_anchor;
  static constexpr bool has_gradient = false;
  TensorType infer(Inference& in) const;
  Array evaluate(const Evaluation& in) const;
  Arithmetic arithmetic(const Types& in, const TensorType& out) const {
    return a_few_operations_each(in[0], out);
  }
};

}  // namespace kiln
