#pragma once

#include "kiln/capture/onnx/file/proto.h"

namespace kiln::onnx {

/// Fills in what each node needs, and moves it behind the nodes that give that. ONNX asks for this order, but
/// ONNX Runtime does not, and its own tools write others. A list that has it stays as it is.
void put_in_order(std::vector<NodeProto>& nodes);

/// The node's name, or else its op type and first output.
std::string name_of(const NodeProto& node);

}  // namespace kiln::onnx
