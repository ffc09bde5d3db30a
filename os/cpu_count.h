#pragma once

#include <optional>
#include <string>

namespace kiln {

/// How many threads can run at once, given the caller's affinity mask and the cgroup's quota.
int available_cpus();

/// The whole CPUs (at least 1) that the tightest quota on this process's cgroup or its ancestors pays for.
/// /proc and /sys are looked up below `root`.
std::optional<int> cgroup_cpu_quota(const std::string& root = "");

}  // namespace kiln
