// Numbers to and from the block formats.
#pragma once

#include "kiln/ir/data/array.h"
#include "kiln/support/block_formats.h"

namespace kiln {

/// The type of the f32 numbers in a tensor of blocks, which lie along its last axis.
TensorType numbers_in(const TensorType& blocks);
/// Whether the last axis is a whole number of blocks.
bool fits_blocks(const Shape& shape, DType format);

Array dequantize(const Array& blocks);
/// Chooses the scales that give the least squared error, in which each position of a row counts by its
/// positive `importance`. An error for numbers that no block can hold.
Array quantize(const Array& numbers, DType format, const std::optional<Array>& importance = std::nullopt);
/// The same as a recipe. Its errors start with `source`.
Literal quantize(const Literal& numbers, DType format, const std::string& source,
                 const std::optional<Array>& importance = std::nullopt);

/// Sets the bits of a list of integers, which must still be zero. `stored` includes the list's `zero`.
void write_integers(const PackedIntegers& list, std::span<const int> stored, std::byte* block);

}  // namespace kiln
