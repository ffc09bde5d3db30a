#pragma once

#include "kiln/ir/module.h"
#include "kiln/passes/memory/saving.h"

namespace kiln {

struct Slicing {
  /// For the bytes that are live in the arena, by an estimate. Without one, only speed counts.
  std::optional<int64_t> ceiling;
  bool may_spill = false;
  bool may_recompute = true;
  int64_t smallest_spill = 0;
  bool merges_buffers = true;
  bool streams_weights = false;  // so that each slice reads them from the file again
};

/// Turns chains of nodes into loops over slices of their tensors. It comes before fusion, which then forms
/// the kernels of each loop's body.
bool slice_activations(Module& module, const Slicing& slicing, Savings& savings);

}  // namespace kiln
