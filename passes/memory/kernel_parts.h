// Kernels that need only part of a remote weight at a time.
#pragma once

#include "kiln/scheduler/late_sizes.h"

namespace kiln {

/// If the kernel only looks rows up in that operand, and fewer than it has, replaces it with one that reads
/// them from a `fetch_rows`, and gives that kernel.
Node* fetch_by_rows(Graph& graph, Node& kernel, size_t operand, const LateSizes& late);

/// How much of that operand the kernel reads, if it reads one part at a place that the run chooses, as an
/// expert's is.
std::optional<int64_t> bytes_of_chosen_part(const Node& kernel, size_t operand);
/// Replaces such a kernel with one that fetches only that part, and gives it.
Node* fetch_chosen_part(Graph& graph, Node& kernel, size_t operand);

/// Replaces the kernel with several that each fetch about `slice_bytes` of that operand and write their part
/// of the result. False if no axis of the result divides the operand so.
bool fetch_in_slices(Graph& graph, Node& kernel, size_t operand, int64_t slice_bytes);

}  // namespace kiln
