#pragma once

#include "kiln/ir/module.h"
#include "kiln/tools/kiln/commands.h"

namespace kiln::tools {

/// Those that the call gives, and seeded random ones whose free dimensions lie near `wanted_size`.
std::vector<kiln::Array> inputs_to_verify(const Entry& entry, const CallOptions& call, int64_t wanted_size);

}  // namespace kiln::tools
