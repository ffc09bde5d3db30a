#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// One kernel. Its body takes the node's operands and gives its results; KernelBody says what form it has.
struct Fused {
  Body body;
  int64_t start =
      0;  // the value of `start_symbol` in the body, so that slices of one kernel share their code

  static Dim start_symbol() { return Dim::symbol("#start"); }
  static std::string_view name() { return "fused"; }
  static constexpr OpKind kind = OpKind::step;
  static constexpr bool has_gradient = false;
  Attributes attributes() { return {{"start", &start}, {"body", &body}}; }
  std::vector<TensorType> infer(Inference& in) const;
  std::vector<Array> evaluate(const Evaluation& in) const;
};

}  // namespace kiln
