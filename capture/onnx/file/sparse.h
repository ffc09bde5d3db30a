// Sparse initializers and constants.
#pragma once

#include "kiln/capture/onnx/file/model_file.h"
#include "kiln/capture/tensor.h"

namespace kiln::onnx {

/// Its dense elements, unless a few values stand for an enormous number of them.
std::optional<Array> densified(ModelFile& file, const SparseTensorProto& tensor);

/// The same tensor, as each run computes it.
Tensor scattered(ModelFile& file, const SparseTensorProto& tensor);

}  // namespace kiln::onnx
