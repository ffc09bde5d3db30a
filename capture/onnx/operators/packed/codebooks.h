#pragma once

#include <string_view>

#include "kiln/capture/tensor.h"

namespace kiln::onnx {

/// The vectors that the indices of one of ggml's IQ formats choose from.
struct Codebook {
  int width;
  std::vector<double> levels;
  /// Four hexadecimal digits for each vector. They hold the numbers of its levels, the first in the lowest
  /// bits.
  std::string_view digits;

  /// As f32 [count, width].
  Tensor vectors() const;
};

extern const Codebook iq1s_codebook, iq2xxs_codebook, iq2xs_codebook, iq2s_codebook, iq3xxs_codebook,
    iq3s_codebook;

}  // namespace kiln::onnx
