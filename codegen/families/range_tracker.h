#pragma once

#include "kiln/codegen/emit/memory.h"

namespace kiln::emit {

/// The range of the f32 that one call of a kernel stores, for an `update` that tracks it.
///
/// As integers, positive floats are in order, and so are the magnitudes of negative ones if taken unsigned.
/// Either kind of NaN lies beyond the infinity of its sign.
class RangeTracker {
 public:
  RangeTracker();

  void add(Expr values, const Lanes& lanes) const;
  /// Widens the two f32 at `range`, which other threads may be doing too.
  void merge_into(Pointer range) const;

 private:
  Var lowest_, highest_;
};

}  // namespace kiln::emit
