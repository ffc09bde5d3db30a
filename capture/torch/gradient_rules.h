// Export drops the hooks on a parameter's gradient. The Python package traces them
// into the forward graph instead, as nodes between two marks:
//
//     incoming = kiln.begin_gradient_rule(results)
//     ...
//     marked_results = kiln.end_gradient_rule(results, arguments, gradients of the arguments)
#pragma once

#include <span>

#include "kiln/capture/torch/file/program.h"

namespace kiln::torch {

struct GradientRule {
  Argument::List results;
  Argument::List arguments;
  /// It takes the gradients of the results and then what it uses from around it, and gives those of the
  /// arguments.
  FxGraph body;
};

bool starts_gradient_rule(const FxNode& node);
bool ends_gradient_rule(const FxNode& node);
/// The number of nodes in the rule that starts these, with both marks.
size_t gradient_rule_length(std::span<const FxNode> nodes);
GradientRule outline_gradient_rule(std::span<const FxNode> nodes, const FxGraph& around);

}  // namespace kiln::torch
