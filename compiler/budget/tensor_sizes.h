// The tensors that take up a budget, by name and size.
#pragma once

#include "kiln/compiler/budget/pages.h"
#include "kiln/ir/module.h"
#include "kiln/scheduler/late_sizes.h"
#include "kiln/scheduler/plan.h"

namespace kiln {

/// A description and a number of bytes for each tensor.
using TensorSizes = std::vector<std::pair<std::string, int64_t>>;

/// An input or an output of an entry.
struct Port {
  std::string name;  // such as "input 'x'"
  bool is_input;
  size_t index;
  std::optional<int64_t> bytes;  // at most; nothing if it has no bound
};

std::vector<Port> ports_of(const Entry& entry, const LateSizes& late, Pages pages);

/// Those that no pass has moved to a file.
TensorSizes resident_weights(const Module& module);
TensorSizes resident_variables(const Module& module, Pages pages);

/// All of those, and what is live at the peak of the largest arena. The largest comes first.
TensorSizes largest_tensors(const Module& module, const std::vector<Plan>& plans);

}  // namespace kiln
