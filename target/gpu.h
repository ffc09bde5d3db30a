#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kiln/support/dtype.h"

namespace kiln {

/// What one multiplication of cooperative matrices takes: [rows, depth] by [depth, columns].
struct MatrixShape {
  DType operands;  // f16 or i8
  int rows, columns, depth;

  DType sums() const { return operands == DType::f16 ? DType::f32 : DType::i32; }
  /// As the loader asks a device for it.
  std::string feature() const;
};

/// A level of Vulkan device that one image of shaders is made for. Levels differ only in their matrices.
struct Gpu {
  std::string_view name;
  std::vector<MatrixShape> matrices;
  /// Shaders that are to be printed avoid what SPIRV-Cross cannot translate: dot products of bytes, and
  /// atomics through an address.
  bool is_for_source_text = false;

  std::optional<MatrixShape> matrix_of(DType operands) const;
};

/// Every level, the best first. The last has no matrices, and runs everywhere.
std::span<const Gpu> all_gpus();

}  // namespace kiln
