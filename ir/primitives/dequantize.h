#pragma once

#include "kiln/ir/data/blocks.h"
#include "kiln/ir/op.h"

namespace kiln {

/// The numbers that blocks hold, as f32 along the last axis. It is never folded: kernels decode as they load.
struct Dequantize {
  static std::string_view name() { return "dequantize"; }
  static constexpr OpKind kind = OpKind::table;
  static constexpr bool has_gradient = false;
  TensorType infer(Inference& in) const {
    in.expect_operands(1);
    return numbers_in(in[0]);
  }
  Array evaluate(const Evaluation& in) const { return dequantize(in[0]); }
};

}  // namespace kiln
