// How a tensor is cut into slices.
#pragma once

#include "kiln/ir/builder.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln {

/// Divides one axis into *rows*, of which a slice has a run. Usually each position is a row. Where a reshape
/// has merged the axis with its neighbours, it is `groups` times the rows times `span`.
struct Cut {
  int64_t axis = 0;
  Dim groups = 1;
  Dim span = 1;

  bool is_plain() const { return groups == 1 && span == 1; }
  /// The same rows on another axis.
  Cut on(int64_t other) const { return {other, groups, span}; }
  Dim rows_in(const Shape& shape) const { return floor_div(shape[axis], groups * span); }
  /// The shape of a slice of that many rows.
  Shape with_rows(Shape shape, Dim rows) const;
  /// The same elements with an axis for the rows alone, which is `apart_axis`.
  Shape apart(const Shape& shape) const;
  int64_t apart_axis() const { return groups == 1 ? axis : axis + 1; }

  bool operator==(const Cut&) const = default;
};

struct Rows {
  Dim start, count;
  bool operator==(const Rows&) const = default;
};

/// Nothing checks that the rows exist.
Value* take_rows(const Builder& build, Value* tensor, const Cut& cut, Rows rows);
Value* put_rows(const Builder& build, Value* tensor, const Cut& cut, Rows rows, Value* slice);

}  // namespace kiln
