#pragma once

#include <set>

#include "kiln/passes/memory/spill_buffers.h"
#include "kiln/passes/slicing/sweeps.h"

namespace kiln::slicing {

/// Names the loops of a module, and the buffers that they spill to. It may have been sliced before.
class Names {
 public:
  Names(const Module& module, bool merges_buffers);

  std::string next_loop();

  SpillBuffers buffers;

 private:
  std::set<std::string> taken_;
  int loops_ = 0;
};

/// The graph with a `repeat` for each sweep, whose trips take that sweep's number of `steps`.
Graph with_loops(const Graph& graph, const Region& region, const Sweeps& sweeps, const Shape& steps,
                 Names& names);

}  // namespace kiln::slicing
