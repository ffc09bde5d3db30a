#pragma once

#include "kiln/schema/executable_generated.h"
#include "kiln/tools/report/free_dimensions.h"

namespace kiln::tools {

/// Lists the steps of an entry point, or of each of its stages, with their addresses at the given dimensions.
void print_steps(const fb::Executable& file, const fb::Entry& entry, const DimensionValues& dims);

}  // namespace kiln::tools
