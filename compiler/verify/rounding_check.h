// The cross-check for a model that rounds as it goes. There a difference in the last bit can move a number to
// its next step, so only layers that start from the same inputs can agree closely.
#pragma once

#include "kiln/compiler/verify/cross_check.h"

namespace kiln {

/// Of a layer or an output.
struct RoundingError {
  std::string name;
  std::optional<DType> format;  // that a layer's weights have
  double added;                 // by the options: root mean square, as a share of the exact result's
  double compiled;              // against the interpreter on the same rounded graph, as `relative_error`
  bool agrees;
};

struct RoundingCheck {
  std::vector<RoundingError> layers, outputs;
};

/// Whether the model has products with blocks that round their inputs, whatever the options are.
bool rounds_inputs(const Module& module);

/// The tolerance of the narrowest type that the graph rounds to on the way to each value, or else 0.
Tolerances rounding_steps(const Graph& graph);

RoundingCheck check_rounding(const Module& module, size_t entry, const std::vector<Array>& inputs,
                             const CompileOptions& options, const std::string& level);

}  // namespace kiln
