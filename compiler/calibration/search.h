#pragma once

#include "kiln/compiler/calibration/laboratory.h"

namespace kiln {

/// The fastest formats that keep to `options.max_error`, with their measurement. The module is canonical, and
/// its products have been named.
PrecisionOptions search_formats(const Module& module, const Laboratory& laboratory,
                                const PrecisionOptions& options, const Targets& targets);

}  // namespace kiln
