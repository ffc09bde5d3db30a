#pragma once

#include "kiln/passes/memory/spill_buffers.h"
#include "kiln/passes/slicing/sweeps.h"

namespace kiln::slicing {

/// What the loops of one module share.
struct Names {
  SpillBuffers buffers;
  int loops = 0;
};

/// The graph with a `repeat` for each sweep, whose trips take that sweep's number of `steps`.
Graph with_loops(const Graph& graph, const Region& region, const Sweeps& sweeps, const Shape& steps,
                 Names& names);

}  // namespace kiln::slicing
