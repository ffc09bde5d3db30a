// Cuts through reshapes and index maps.
#pragma once

#include "kiln/ir/slices/needs.h"

namespace kiln {

/// What a cut of some elements in one shape needs of them in another.
std::optional<Need> need_through_reshape(const Shape& from, const Cut& cut, const Shape& to);

/// The map of some rows of its own, into the same tensor. Nothing if no index map says that.
std::optional<IndexMap> map_of_slice(const IndexMap& map, const Cut& cut, Rows rows);

/// An axis of an index map that walks along one axis of a dense tensor from its start, which no other does.
struct SharedAxis {
  int64_t of_map, of_tensor;
  Dim rows, stride;  // of the tensor's

  /// What a stride or an offset into the tensor becomes for a slice of that many rows.
  Dim shortened(Dim distance, Dim count) const;
  /// The map between such slices of both.
  IndexMap shortened(IndexMap map, Dim count) const;
};
std::optional<SharedAxis> shared_axis(const IndexMap& map, int64_t axis, const Shape& tensor);

}  // namespace kiln
