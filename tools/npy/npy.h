// NumPy's .npy files.
#pragma once

#include <optional>
#include <string>

#include "kiln/tools/npy/array.h"

namespace kiln::tools {

/// Reads format versions 1 to 3, in either byte order and in C or Fortran order. Where NumPy lacks the type
/// that is `wanted`, its stand-in becomes that type.
Array read_npy(const std::string& path, std::optional<DType> wanted = std::nullopt);

/// f32 stands in for bf16, and u8 for narrow types and blocks: a row of blocks is a row of bytes.
void write_npy(const std::string& path, const runtime::TensorView& tensor);

}  // namespace kiln::tools
