// The largest values that sizes can have, which are what a memory budget must cover.
#pragma once

#include "kiln/scheduler/late_sizes.h"

namespace kiln {

/// Something that a budget must cover grows without a bound.
struct NoBound : Error {
  using Error::Error;
};

/// Nothing if the size has no useful bound.
std::optional<int64_t> bound_of(Dim bytes, const LateSizes& late);

/// For a size that the inputs' shapes decide. Throws a NoBound that names the dimensions to bound, and
/// `holder`, which has that size.
int64_t at_bound(Dim bytes, std::string_view holder = "a tensor");
/// For one that may depend on data too. `source` names its node.
int64_t at_bound(Dim bytes, const LateSizes& late, const std::string& source);

/// The first of those as a plan's `Measure`.
inline int64_t largest_sizes(Dim bytes) { return at_bound(bytes); }

}  // namespace kiln
