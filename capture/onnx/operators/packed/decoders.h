// ggml's block formats, decoded with ordinary ops. That serves bytes which are no constants, and the formats
// for which Kiln has no kernels.
#pragma once

#include <string_view>

#include "kiln/capture/tensor.h"

namespace kiln::onnx {

struct PackedFormat {
  int64_t numbers;  // in a block
  int64_t bytes;
  /// From u8 [blocks, bytes] to f32 [blocks, numbers].
  std::function<Tensor(const Tensor&)> decode;
  /// If kernels can read the blocks as they are.
  std::optional<DType> dtype;
};

/// By ggml's name, in lower case.
std::optional<PackedFormat> find_packed_format(std::string_view name);

}  // namespace kiln::onnx
