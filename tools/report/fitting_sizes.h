// Sizes to try a model at, when nobody has given any.
#pragma once

#include <functional>
#include <span>

#include "kiln/tools/report/free_dimensions.h"

namespace kiln::tools {

/// Whether a call with these values of the symbols would take too long.
using IsTooSlow = std::function<bool(std::span<const int64_t> symbols)>;

/// Values near `wanted` that pass the entry point's checks, if it finds any. They shrink first for as long as
/// they are too slow, starting with the batch. The dimensions that are `given` stay as they are.
std::vector<int64_t> fitting_sizes(const fb::Entry& entry, std::vector<int64_t> wanted,
                                   const DimensionValues& given, const IsTooSlow& is_too_slow = nullptr);

}  // namespace kiln::tools
