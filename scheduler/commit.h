// A run that fails changes no state. Up to its commit it preserves what each write replaces, and from there
// on nothing can fail.
#pragma once

#include <span>

#include "kiln/scheduler/plan.h"

namespace kiln {

/// The bytes of a variable or a remote buffer that a node overwrites: a run of `bytes` at
/// `offset + sum(index * strides)` for each index below `counts`.
struct StateWrite {
  Resource target;
  Dim bytes;
  Dim offset;
  Shape counts, strides;
  bool is_window = false;  // and so perhaps far less than the whole
};

/// Those that the node makes itself, and not in its bodies. One that is made in place counts at the kernel.
std::vector<StateWrite> state_writes(const Node& node, const Plan& plan);

/// Sets `commit` in the plans of an entry point's stages, at the first write that is dear to preserve after
/// all that can fail. A cancel takes effect only before that, so windows are preserved unless memory is
/// short.
void place_commit(std::span<Plan> stages, bool is_short_of_memory);

/// Calls `visit` with each write before the commit, and with whether it lies in a loop.
void for_each_preserved_write(const Plan& plan, const std::function<void(const StateWrite&, bool)>& visit);

}  // namespace kiln
