// Finds the bytes behind a dequantized tensor.
#pragma once

#include "kiln/ir/builder.h"

namespace kiln {

/// `(bytes - zero) * scale`. The last two have size 1 along each axis that they do not vary on.
struct Affine {
  Value* bytes;
  Value* zero;
  Value* scale;  // null for integers
};

/// Nothing unless the zero point and the scale are the same all along the `summed` axes, and the zero point
/// is itself a byte. Any other could make sums overflow, and could not stand for padding.
std::optional<Affine> match_affine(const Builder& build, Value* operand, const Ints& summed);

/// `fn(a, b)`, with each repeated along its axes of size 1.
Value* combine(const Builder& build, Fn fn, Value* a, Value* b);

/// Whether an integer tensor is known to be all zeros.
bool is_zero(const Value* value);

}  // namespace kiln
