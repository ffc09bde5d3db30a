#pragma once

#include <array>

#include "kiln/exec_format/container.h"
#include "kiln/support/dtype.h"

namespace kiln::exec_format {

/// What a file keeps of a frozen input's value, to recognise it again. It is always positive.
inline int64_t fingerprint(DType dtype, std::span<const int64_t> shape, std::span<const std::byte> elements) {
  const std::array<uint64_t, 3> parts{static_cast<uint64_t>(dtype), checksum(std::as_bytes(shape)),
                                      checksum(elements)};
  return static_cast<int64_t>(checksum(std::as_bytes(std::span(parts))) >> 1 | 1);
}

}  // namespace kiln::exec_format
