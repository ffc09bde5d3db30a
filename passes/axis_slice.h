#pragma once

#include "kiln/ir/primitives/movement.h"

namespace kiln {

/// `size` positions of one axis, and all of the other axes.
struct AxisSlice {
  int64_t axis;
  Dim start, size;
  int64_t step = 1;

  /// The same positions on another axis.
  AxisSlice on(int64_t other) const { return {other, start, size, step}; }

  Slice of(const Shape& shape) const {
    Slice slice{Shape(shape.size()), Ints(shape.size(), 1), shape};
    std::tie(slice.starts[axis], slice.steps[axis], slice.shape[axis]) = std::tie(start, step, size);
    return slice;
  }

  IndexMap of(const IndexMap& map) const {
    const Slice slice = of(map.shape);
    return map.sliced(slice.starts, slice.steps, slice.shape);
  }

  bool operator==(const AxisSlice&) const = default;
};

}  // namespace kiln
