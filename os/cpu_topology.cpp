#include "kiln/os/cpu_topology.h"

#include <glob.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <memory>

#include "kiln/support/concat.h"

namespace kiln {
namespace {

/// The number that a file starts with, such as the first CPU of a list; -1 if there is none.
long first_number_in(const std::string& path) {
  std::array<char, 32> text{};
  std::FILE* file = std::fopen(path.c_str(), "re");
  if (!file) return -1;
  const size_t count = std::fread(text.data(), 1, text.size() - 1, file);
  std::fclose(file);
  return count > 0 ? std::strtol(text.data(), nullptr, 10) : -1;
}

/// The first CPU of its NUMA node.
long node_of(const std::string& folder) {
  glob_t found{};
  const std::unique_ptr<glob_t, decltype(&globfree)> owner(&found, globfree);
  if (glob((folder + "/node*/cpulist").c_str(), 0, nullptr, &found) != 0) return -1;
  return first_number_in(found.gl_pathv[0]);
}

}  // namespace

std::vector<int> allowed_cpus() {
  cpu_set_t set;
  std::vector<int> cpus;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu)
    if (CPU_ISSET(cpu, &set)) cpus.push_back(cpu);
  return cpus;
}

std::vector<int> sort_by_topology(std::vector<int> cpus, const std::string& root) {
  std::map<std::array<long, 6>, int> sorted;
  for (const int cpu : cpus) {
    const std::string folder = concat({root, "/sys/devices/system/cpu/cpu", cpu});
    sorted[{first_number_in(folder + "/topology/physical_package_id"), node_of(folder),
            first_number_in(folder + "/cache/index3/shared_cpu_list"),
            first_number_in(folder + "/cache/index2/shared_cpu_list"),
            first_number_in(folder + "/topology/thread_siblings_list"), cpu}] = cpu;
  }
  std::ranges::transform(sorted, cpus.begin(), [](const auto& entry) { return entry.second; });
  return cpus;
}

}  // namespace kiln
