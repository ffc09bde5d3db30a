#include "kiln/os/cpu_count.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <string_view>

#include "kiln/support/concat.h"

namespace kiln {
namespace {

/// The start of a file; empty if it can't be read.
std::string read_text(const std::string& path) {
  std::array<char, 4096> text{};
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return {};
  const ssize_t size = read(descriptor, text.data(), text.size());
  close(descriptor);
  return {text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

/// Removes and returns what comes before the first separator.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

/// "QUOTA PERIOD", where a quota of "max" or -1 is no limit.
std::optional<int> parse_quota(const std::string& text) {
  char* rest = nullptr;
  const long long quota = std::strtoll(text.c_str(), &rest, 10);
  const long long period = std::strtoll(rest, nullptr, 10);
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::clamp<long long>(quota / period, 1, INT_MAX);
}

std::optional<int> quota_v1(const std::string& root, std::string_view group) {
  const std::string folder = concat({root, "/sys/fs/cgroup/cpu", group});
  return parse_quota(read_text(folder + "/cpu.cfs_quota_us") + read_text(folder + "/cpu.cfs_period_us"));
}

std::optional<int> quota_v2(const std::string& root, std::string_view group) {
  return parse_quota(read_text(concat({root, "/sys/fs/cgroup", group, "/cpu.max"})));
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::string& root) {
  std::optional<int> tightest;
  const std::string memberships = read_text(root + "/proc/self/cgroup");
  for (std::string_view rest = memberships; !rest.empty();) {
    std::string_view group = take_until(rest, '\n');  // ID:CONTROLLERS:GROUP
    take_until(group, ':');
    const std::string_view controllers = take_until(group, ':');
    const bool is_v2 = controllers.empty();
    if (!is_v2 && concat({",", controllers, ","}).find(",cpu,") == std::string::npos) continue;
    if (group == "/") group = "";
    while (true) {
      const std::optional<int> quota = is_v2 ? quota_v2(root, group) : quota_v1(root, group);
      if (quota) tightest = std::min(*quota, tightest.value_or(INT_MAX));
      if (!group.starts_with('/')) break;
      group = group.substr(0, group.rfind('/'));
    }
  }
  return tightest;
}

int available_cpus() {
  static const int quota = cgroup_cpu_quota().value_or(INT_MAX);
  std::array<cpu_set_t, 8> mask{};  // The most CPUs that Linux can be built for.
  if (sched_getaffinity(0, sizeof mask, mask.data()) != 0) return 1;
  return std::min(quota, CPU_COUNT_S(sizeof mask, mask.data()));
}

}  // namespace kiln
