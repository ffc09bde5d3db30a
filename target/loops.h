#pragma once

#include "kiln/ir/analysis/kernel_body.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln {

/// A loop over one axis, and over any outer axes that every index map lets it run on into.
struct Loop {
  int64_t axis = -1;  // -1: a loop of one step that indexes nothing
  Dim extent = 1;
};
using Loops = std::vector<Loop>;

/// The fewest loops that cover `axes` of `shape`, outermost first.
Loops merge_loops(const Shape& shape, const Ints& axes, const std::vector<IndexMap>& maps);

Dim trip_count(const Loops& loops);

/// Takes the last loop off.
Loop take_innermost(Loops& loops);

/// How many of the maps would have to gather or scatter to be vectorised along `loop`.
int count_strided(const Loop& loop, const std::vector<IndexMap>& maps);

/// The views of a map's inputs whose elements of four bytes lie apart along its inner loop.
std::vector<const Value*> transposed_views(const KernelBody& body, const Loop& inner);

/// Whether an expression reads no operand with gaps along an axis.
inline bool lies_along(const KernelBody& body, const Value* expression, int64_t axis) {
  return count_strided({axis}, body.maps_under(expression)) == 0;
}

/// Up to `most` lanes, but no more than the power of two that holds `extent`.
int lanes_for(Dim extent, int most);

}  // namespace kiln
