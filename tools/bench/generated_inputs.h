#pragma once

#include <vector>

#include "kiln/tools/npy/array.h"
#include "kiln/tools/report/free_dimensions.h"

namespace kiln::tools {

/// Inputs to time an entry point with. Floats are seeded noise between -1 and 1. Integers and booleans are 1,
/// which is a valid index into nearly any table and leaves masks open.
std::vector<Array> generate_inputs(const fb::Entry& entry, const DimensionValues& dims);

}  // namespace kiln::tools
