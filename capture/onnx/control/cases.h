// A rank in ONNX may depend on the run: on the branch that is taken, on whether a squeezed axis has size 1,
// or on whether a loop runs at all. GraphIr's ranks are fixed. So such a node and those that follow from it
// are converted once for each answer, as the two sides of a branch, up to where the ranks agree again.
#pragma once

#include "kiln/capture/onnx/file/proto.h"
#include "kiln/capture/tensor.h"

namespace kiln::onnx {

class Scope;

/// What a node needs to know. It is thrown, and the node is then converted again with each answer.
struct Question {
  Tensor condition;
  /// The answer that a run must give if the ranks never agree again, and the model does not declare them.
  std::optional<bool> usual;
  /// Completes "the rank of an output depends on whether".
  std::string subject;
};

/// Converts the nodes of a graph or a function that has these outputs.
void convert_nodes(Scope& scope, const std::vector<NodeProto>& nodes,
                   const std::vector<ValueInfoProto>& outputs);

}  // namespace kiln::onnx
