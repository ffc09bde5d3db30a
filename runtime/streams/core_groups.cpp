#include "kiln/runtime/streams/core_groups.h"

namespace kiln::loader {

int select_group(fb::SelectionOrder order, int device, int count) {
  switch (order) {
    case fb::SelectionOrder::Snake: return device / 2 % 2 == 1 && (device ^ 1) < count ? device ^ 1 : device;
    case fb::SelectionOrder::Hoof: return 2 * device < count ? 2 * device : 2 * (count - device) - 1;
    default: return device;
  }
}

std::span<const int> group_of(std::span<const int> cpus, int group, int count) {
  if (std::ssize(cpus) < count) return cpus;
  const size_t first = cpus.size() * group / count;
  return cpus.subspan(first, cpus.size() * (group + 1) / count - first);
}

}  // namespace kiln::loader
