#pragma once

#include <string>
#include <vector>

namespace kiln {

/// The CPUs that the caller may use.
std::vector<int> allowed_cpus();

/// Puts CPUs that share a core next to each other, then those that share a cache, a NUMA node and a package.
/// /sys is looked up below `root`.
std::vector<int> sort_by_topology(std::vector<int> cpus, const std::string& root = "");

}  // namespace kiln
