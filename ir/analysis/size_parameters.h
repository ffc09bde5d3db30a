#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// The sizes that a launch passes to the kernel with this body: its symbols, and the outermost of its long
/// atoms. The loader evaluates those once, where each kernel of a deep network would repeat all that came
/// before it.
Shape size_parameters(const Graph& body);

}  // namespace kiln
