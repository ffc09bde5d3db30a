#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace kiln::fb {
struct Entry;
}

namespace kiln::tools {

using DimensionValues = std::map<std::string, int64_t>;

/// A value for each of the entry point's symbols: the one given, or else the one that the planner assumed.
std::vector<int64_t> choose_dimensions(const fb::Entry& entry, const DimensionValues& given);

/// Without the dimensions that a stage does not have.
DimensionValues those_of(const fb::Entry& stage, DimensionValues given);

}  // namespace kiln::tools
