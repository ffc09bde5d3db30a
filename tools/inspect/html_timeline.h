#pragma once

#include "kiln/tools/inspect/html.h"
#include "kiln/tools/report/printing.h"

namespace kiln::tools {

/// A pipeline's stages, and a chart of its first few elements by the compiler's estimates. Empty without a
/// pipeline.
Html pipeline_section(const Json& description);

}  // namespace kiln::tools
