#include <gmock/gmock.h>

#include "kiln/fixtures/temporary_folder.h"
#include "kiln/os/cpu_topology.h"
#include "kiln/runtime/streams/core_groups.h"

namespace kiln::loader {
namespace {

using testing::ElementsAre;

std::vector<int> groups_by(fb::SelectionOrder order, int count) {
  std::vector<int> groups(count);
  for (int device = 0; device < count; ++device) groups[device] = select_group(order, device, count);
  return groups;
}

TEST(SelectionOrder, WalksALadderOfEight) {
  EXPECT_THAT(groups_by(fb::SelectionOrder::Zigzag, 8), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  EXPECT_THAT(groups_by(fb::SelectionOrder::Snake, 8), ElementsAre(0, 1, 3, 2, 4, 5, 7, 6));
  EXPECT_THAT(groups_by(fb::SelectionOrder::Hoof, 8), ElementsAre(0, 2, 4, 6, 7, 5, 3, 1));
}

TEST(SelectionOrder, UsesEachGroupOnce) {
  for (int count = 1; count < 12; ++count)
    for (const fb::SelectionOrder order : fb::EnumValuesSelectionOrder())
      EXPECT_THAT(groups_by(order, count),
                  testing::UnorderedElementsAreArray(groups_by(fb::SelectionOrder::Zigzag, count)));
}

TEST(Topology, GroupsCpusThatShareACoreAndACache) {
  // Even CPUs share one cache and odd ones another, and CPU n + 4 is the second thread of CPU n.
  const fixtures::TemporaryFolder root;
  for (int cpu = 0; cpu < 8; ++cpu) {
    const std::string folder = "sys/devices/system/cpu/cpu" + std::to_string(cpu);
    root.write(folder + "/cache/index3/shared_cpu_list", cpu % 2 == 0 ? "0,2,4,6\n" : "1,3,5,7\n");
    root.write(folder + "/topology/thread_siblings_list",
               std::to_string(cpu % 4) + "," + std::to_string(cpu % 4 + 4));
  }
  const std::vector<int> cpus = sort_by_topology({0, 1, 2, 3, 4, 5, 6, 7}, root.path());
  EXPECT_THAT(cpus, ElementsAre(0, 4, 2, 6, 1, 5, 3, 7));
  EXPECT_THAT(group_of(cpus, 1, 4), ElementsAre(2, 6));
  EXPECT_THAT(group_of(cpus, 1, 9), testing::SizeIs(8));
}

}  // namespace
}  // namespace kiln::loader
