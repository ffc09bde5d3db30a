#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "kiln/support/dtype.h"

namespace kiln {

/// The size of a dense tensor; nothing if a dimension is negative or the size overflows.
inline std::optional<int64_t> tensor_bytes(DType dtype, std::span<const int64_t> shape) {
  // An empty tensor has strides too, which must not overflow.
  int64_t bytes = size_of(dtype);
  for (const int64_t size : shape)
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes)) return std::nullopt;
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

}  // namespace kiln
