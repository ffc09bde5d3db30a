#include <gmock/gmock.h>
#include <sched.h>

#include <atomic>
#include <cfenv>
#include <thread>

#include "forking.h"
#include "kiln/fixtures/executable_builder.h"
#include "kiln/fixtures/temporary_folder.h"
#include "kiln/os/cpu_count.h"
#include "kiln/runtime/threads/team.h"
#include "vectors.h"

namespace kiln::loader {
namespace {

using namespace fixtures;
using testing::Each;

/// Waits in each item until `size` workers have arrived, so it returns only if that many take part.
void meet(Team::Lease& lease, int size) {
  std::atomic<int> arrived = 0;
  const auto wait_for_all = [&](int64_t, int64_t, int) {
    for (++arrived; arrived < size;) std::this_thread::yield();
  };
  lease.parallel_for(size, 1, size, LoopBody::of(wait_for_all));
}

/// How often each item ran.
std::vector<int> count_visits(Team::Lease& lease, int64_t items, int64_t grain, int workers) {
  std::vector<int> visits(items);
  const auto visit = [&](int64_t begin, int64_t end, int worker) {
    for (int64_t i = begin; i < end; ++i) visits[i] += worker < workers ? 1 : 100;
  };
  lease.parallel_for(items, grain, workers, LoopBody::of(visit));
  return visits;
}

TEST(Team, RunsEachItemOnce) {
  Team team(5);
  Team::Lease lease(team);
  for (int repeat = 0; repeat < 20; ++repeat)
    for (const int64_t items : {0, 1, 2, 7, 64, 1001})
      for (const int64_t grain : {0, 1, 10, 5000})
        for (int workers = 1; workers <= 5; ++workers)
          ASSERT_THAT(count_visits(lease, items, grain, workers), Each(1));
}

TEST(Team, WakesItsWorkersAfterTheySleep) {
  Team team(3);
  for (int repeat = 0; repeat < 3; ++repeat) {
    Team::Lease lease(team);
    meet(lease, 3);
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    EXPECT_THAT(count_visits(lease, 100, 1, 3), Each(1));
  }
}

TEST(Team, WorksAloneWhenThePoolIsTaken) {
  const int threads = available_cpus() + 1;
  Team first(threads), second(threads);
  Team::Lease taken(first), alone(second);
  meet(taken, threads);
  std::vector<int> workers;
  const auto note = [&](int64_t, int64_t, int worker) { workers.push_back(worker); };
  alone.parallel_for(100, 1, threads, LoopBody::of(note));
  EXPECT_THAT(workers, testing::ElementsAre(0));
}

TEST(TeamDeathTest, AForkedChildGetsItsOwnWorkers) {
  auto team = std::make_unique<Team>(3);
  const auto meet_once = [&] {
    Team::Lease lease(*team);
    meet(lease, 3);
  };
  meet_once();
  EXPECT_EXIT((avoid_the_parents_thread_ids(), meet_once(), team.reset(), std::_Exit(0)),
              testing::ExitedWithCode(0), "");
}

TEST(Contexts, ManyThreadsShareOneExecutable) {
  const runtime::Executable executable = add_ten().load();
  std::atomic<int> wrong = 0;
  const auto serve = [&](float value) {
    for (int round = 0; round < 10; ++round) {
      runtime::Context context(executable, 3);
      for (int run = 0; run < 50; ++run)
        wrong += run_on(context, std::vector<float>(1000, value)) != std::vector<float>(1000, value + 10);
    }
  };
  std::vector<std::jthread> callers;
  for (const float value : {1, 2, 3, 4}) callers.emplace_back(serve, value);
  callers.clear();
  EXPECT_EQ(wrong, 0);
}

TEST(FloatMode, KernelsGetTheDefaultAndTheCallerKeepsItsOwn) {
  runtime::Context context(add_ten().load(), 3);
  const std::vector<float> tiny(100'000, 1e-10F);
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  const std::vector<float> sums = run_on(context, tiny);
  const int raised = std::fetestexcept(FE_ALL_EXCEPT);
  const volatile float sum_here = tiny[0] + 10;
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(sums == std::vector<float>(tiny.size(), 10));
  EXPECT_GT(sum_here, 10);
  EXPECT_EQ(raised, 0);
}

TEST(CpuCount, FollowsTheAffinityMask) {
  std::jthread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(Team(0).size(), 1);
  }).join();
}

TEST(CpuCount, TakesTheTightestQuotaOfACgroupAndItsAncestors) {
  const TemporaryFolder root;
  EXPECT_EQ(cgroup_cpu_quota(root.path()), std::nullopt);
  root.write("proc/self/cgroup", "0::/pod/app\n");
  root.write("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_cpu_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/pod/cpu.max", "350000 100000\n");
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cgroup_cpu_quota(root.path()), 3);
}

TEST(CpuCount, ReadsVersion1Cgroups) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/app\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_cpu_quota(root.path()), 1);
}

}  // namespace
}  // namespace kiln::loader
