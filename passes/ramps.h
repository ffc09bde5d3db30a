#pragma once

#include "kiln/ir/shape/index_map.h"

namespace kiln {

/// A tensor of the integers `offset + sum(index * strides)`, as an `iota` makes one.
using Ramp = IndexMap;

inline Ramp constant_ramp(const Shape& shape, Dim number) { return {shape, Shape(shape.size()), number}; }

/// `a + factor * b`.
inline Ramp plus(Ramp a, const Ramp& b, Dim factor) {
  for (size_t axis = 0; axis < a.strides.size(); ++axis) a.strides[axis] += factor * b.strides[axis];
  a.offset += factor * b.offset;
  return a;
}

}  // namespace kiln
