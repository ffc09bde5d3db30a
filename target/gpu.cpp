#include "kiln/target/gpu.h"

#include <algorithm>

#include "kiln/ir/shape/type.h"

namespace kiln {

std::string MatrixShape::feature() const {
  return fmt::format("matrix-{}-{}x{}x{}", operands, rows, columns, depth);
}

std::optional<MatrixShape> Gpu::matrix_of(DType operands) const {
  const auto found = std::ranges::find(matrices, operands, &MatrixShape::operands);
  return found == matrices.end() ? std::nullopt : std::optional(*found);
}

std::span<const Gpu> all_gpus() {
  using enum DType;
  static const std::vector<Gpu> gpus{
      {"vulkan-matrix-16x16x32", {{f16, 16, 16, 16}, {i8, 16, 16, 32}}},  // NVIDIA, from Turing on
      {"vulkan-matrix-16x16x16", {{f16, 16, 16, 16}, {i8, 16, 16, 16}}},  // AMD, from RDNA 3 on
      {"vulkan-matrix-8x8x8", {{f16, 8, 8, 8}, {i8, 8, 8, 8}}},           // Mesa's lavapipe
      {"vulkan-1.3", {}},
  };
  return gpus;
}

}  // namespace kiln
