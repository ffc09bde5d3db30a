#pragma once

#include "kiln/capture/onnx/call.h"

namespace kiln::onnx {

/// ONNX's Loop.
Data convert_loop(Call& node);

/// A value that is to be stacked takes the sizes that the model declares, where its own are not fixed.
Tensor as_declared(const Tensor& x, const ValueInfoProto& declared);

}  // namespace kiln::onnx
