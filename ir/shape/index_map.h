#pragma once

#include "kiln/ir/data/array.h"

namespace kiln {

/// Maps each index of `shape` to the element `offset + sum(index * strides)` of a dense tensor.
/// Chains of transposes, slices, broadcasts and most reshapes come down to one of these.
struct IndexMap {
  Shape shape;
  Shape strides;
  Dim offset;

  /// Row-major order. The stride of an axis of size 1 is always 0.
  static IndexMap dense(const Shape& shape);

  IndexMap transposed(const Ints& permutation) const;
  IndexMap broadcast(const Shape& to) const;
  IndexMap sliced(const Shape& starts, const Ints& steps, const Shape& sizes) const;
  /// Nothing if it would join axes that do not follow one another in memory.
  std::optional<IndexMap> reshaped(const Shape& to) const;

  bool is_dense() const { return *this == dense(shape); }
  bool operator==(const IndexMap&) const = default;
};

/// An IndexMap whose symbols have their values.
struct Strides {
  Ints shape;
  Ints strides;
  int64_t offset = 0;

  static Strides of(const IndexMap& map, const SymbolValues& symbols = {});
  /// The element that each index maps to, in row-major order.
  Ints offsets() const;
  /// An error unless every index maps to one of `elements`.
  void check_within(int64_t elements) const;
};

Array read_strided(const Array& from, const Strides& map);
void write_strided(Array& into, const Strides& map, const Array& values);

/// Steps `index` to the next position of `shape` in row-major order; false after the last.
bool next_index(Ints& index, const Ints& shape);

}  // namespace kiln
