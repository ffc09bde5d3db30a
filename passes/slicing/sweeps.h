// A region runs in one or more sweeps, each a loop over the slices. A node that needs all of another's
// result, as what follows a global pool does, waits for the next sweep.
#pragma once

#include <unordered_set>

#include "kiln/passes/slicing/largest_sizes.h"
#include "kiln/passes/slicing/region.h"

namespace kiln::slicing {

struct Sweep {
  std::vector<const Node*> before;  // nodes outside the region that run just before it, in the graph's order
  std::vector<const Node*> nodes;   // members that it computes, in that order
  std::vector<const Node*> sinks;   // those of them whose results outlast it
  std::unordered_set<const Node*> computes;
};

/// What may become of a tensor that one sweep makes and a later one needs.
struct Carrying {
  double largest_kept = 0;  // in memory, unless there is no other way
  bool may_spill = false;
  bool may_recompute = false;
};

struct Sweeps {
  Sweeps(const Graph& graph, const Region& region, const LargestSizes& sizes, const Carrying& carrying);

  /// Whether a loop makes the value from its operands, rather than take it from outside.
  bool is_made_in_passing(const Value* value) const;

  std::vector<Sweep> all;                    // the last has only the nodes that come after the others
  std::unordered_set<const Value*> kept;     // whole, in memory
  std::unordered_set<const Value*> spilled;  // slice by slice
  bool had_a_choice = false;                 // of what to do with some tensor
};

/// What it costs to write a tensor of this size in one sweep and read it in another.
double cycles_to_keep(double bytes);
double cycles_to_spill(double bytes);

}  // namespace kiln::slicing
