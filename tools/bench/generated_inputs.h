#pragma once

#include <vector>

#include "kiln/tools/npy/array.h"
#include "kiln/tools/report/free_dimensions.h"

namespace kiln::tools {

/// A lone number or a few, such as a speed or a temperature, for which only positive values make sense.
inline bool is_setting(std::span<const int64_t> shape) {
  return shape.empty() || (shape.size() == 1 && shape[0] <= 4);
}

/// Inputs to time an entry point with. Floats are seeded noise between -1 and 1, or from 0.5 for a setting.
/// Integers and booleans are 1, which is a valid index into nearly any table and leaves masks open.
std::vector<Array> generate_inputs(const fb::Entry& entry, const DimensionValues& dims);

}  // namespace kiln::tools
