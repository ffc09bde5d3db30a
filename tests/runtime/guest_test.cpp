// What the loader leaves alone in the process that hosts it.
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

#include "forking.h"
#include "heap.h"
#include "kiln/fixtures/error_of.h"
#include "kiln/fixtures/executable_builder.h"
#include "kiln/fixtures/released.h"
#include "kiln/fixtures/temporary_folder.h"
#include "kiln/os/cpu_count.h"
#include "vectors.h"

namespace kiln::runtime {
namespace {

using namespace std::chrono_literals;
using namespace fixtures;
using testing::ElementsAre;
using testing::HasSubstr;

/// What follows `key` on each line of a file that starts with it.
std::vector<std::string> values_in(const std::string& path, const std::string& key) {
  std::vector<std::string> values;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);)
    if (line.starts_with(key)) values.push_back(line.substr(key.size()));
  return values;
}

/// The status files of the threads whose names start so.
std::vector<std::string> threads_named(const std::string& name) {
  std::vector<std::string> found;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task"))
    if (!values_in(task.path() / "comm", name).empty()) found.push_back(task.path() / "status");
  return found;
}

/// Each line that /proc/self/smaps has about mappings of a file.
std::vector<std::string> mappings_of(const std::string& path) {
  std::vector<std::string> lines;
  bool is_wanted = false;
  for (const std::string& line : values_in("/proc/self/smaps", "")) {
    if (line.find('-') < line.find(':')) is_wanted = line.ends_with(path);
    if (is_wanted) lines.push_back(line);
  }
  return lines;
}

/// Has a worker, an IO worker and threads that lead devices, all of which have worked.
struct BusyContexts {
  BusyContexts() {
    for (const char* name : {"remote", "pipeline"}) {
      const Executable executable = Executable::load(released_path(name));
      EXPECT_EQ(Exercise(executable.get()).run(contexts.emplace_back(executable, 2).get()), KILN_OK);
    }
    run_on(contexts.emplace_back(add_ten().load(), 2), std::vector<float>(100'000));
  }
  std::vector<Context> contexts;
};

TEST(Guest, ExecutablesShareOnePoolThatEndsWithThem) {
  const int threads = available_cpus() + 1;
  std::vector<Context> contexts;
  for (int i = 0; i < 5; ++i)
    run_on(contexts.emplace_back(add_ten().load(), threads), std::vector<float>(100'000));
  EXPECT_EQ(threads_named("kiln-worker").size(), threads - 1);
  contexts.clear();
  while (!threads_named("kiln-").empty()) std::this_thread::yield();  // A joined thread lingers in /proc.
}

TEST(Guest, IdleThreadsNeverWake) {
  const BusyContexts busy;
  const std::vector<std::string> threads = threads_named("kiln-");
  ASSERT_GE(threads.size(), 4);
  const auto activity = [&] {
    std::string text;
    for (const std::string& thread : threads)
      for (const char* key : {"State:", "voluntary_ctxt_switches:", "nonvoluntary_ctxt_switches:"})
        text += testing::PrintToString(values_in(thread, key));
    return text;
  };
  std::string before;
  for (int i = 0; i < 200 && (before != activity() || before.find("running") != std::string::npos); ++i) {
    before = activity();
    std::this_thread::sleep_for(50ms);
  }
  std::this_thread::sleep_for(200ms);
  EXPECT_EQ(activity(), before);
  EXPECT_THAT(before, testing::Not(HasSubstr("running")));
}

TEST(Guest, LeavesSignalsToTheApplication) {
  const auto signal_state = [] {
    std::vector<std::pair<void (*)(int), int>> state;
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, nullptr, &mask);
    for (int signal = 1; signal < 32; ++signal) {
      struct sigaction action{};
      sigaction(signal, nullptr, &action);
      // The next test is about the one handler that the loader has.
      state.emplace_back(signal == SIGBUS ? nullptr : action.sa_handler, sigismember(&mask, signal));
    }
    return state;
  };
  const auto before = signal_state();
  const BusyContexts busy;
  EXPECT_EQ(signal_state(), before);
  for (const std::string& thread : threads_named("kiln-")) {
    const uint64_t blocked = std::stoull(values_in(thread, "SigBlk:").at(0), nullptr, 16);
    for (const int signal : {SIGINT, SIGTERM, SIGALRM, SIGCHLD, SIGUSR1})
      EXPECT_TRUE(blocked >> (signal - 1) & 1) << signal;
  }
}

/// A smaller file is copied when it is loaded.
constexpr int64_t mapped_weight_bytes = 2 << 20;

/// A large file brings the loader's handler, which hides only the faults in that file.
TEST(Guest, PassesOtherBusErrorsOnToTheApplication) {
  const TemporaryFolder folder;
  ExecutableBuilder builder = add_ten();
  builder.segment(std::vector<std::byte>(mapped_weight_bytes, std::byte{1}));
  builder.write(folder / "m.kiln");
  const auto fault_with = [&](void (*handler)(int)) {
    std::signal(SIGBUS, handler);
    const Executable executable = Executable::load(folder / "m.kiln");
    const int empty = memfd_create("empty", 0);
    std::_Exit(*static_cast<volatile char*>(mmap(nullptr, 1, PROT_READ, MAP_SHARED, empty, 0)));
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(fault_with([](int) { std::_Exit(7); }), testing::ExitedWithCode(7), "");
  EXPECT_EXIT(fault_with(SIG_DFL), testing::KilledBySignal(SIGBUS), "");
}

/// The first is why a noexec mount makes no difference.
TEST(Guest, MapsItsFileWithoutTheRightToExecuteAndSharesItsPages) {
  const TemporaryFolder folder;
  ExecutableBuilder builder = add_ten();
  builder.segment(std::vector<std::byte>(mapped_weight_bytes, std::byte{1}));
  builder.write(folder / "m.kiln");
  const Executable executable = Executable::load(folder / "m.kiln");
  EXPECT_THAT(run_on(executable, {1}), ElementsAre(11));
  const std::vector<std::string> lines = mappings_of(folder / "m.kiln");
  for (const std::string& line : lines)
    EXPECT_TRUE(!line.ends_with("m.kiln") || line.find(" r--s ") != std::string::npos) << line;
  EXPECT_THAT(lines, testing::Contains(testing::MatchesRegex("Anonymous: +0 kB")));

  const auto second_process = [&] {
    const Executable again = Executable::load(folder / "m.kiln");
    int64_t shared_kib = 0;
    for (const std::string& line : mappings_of(folder / "m.kiln"))
      if (line.starts_with("Shared_")) shared_kib += std::stoll(line.substr(line.find(':') + 1));
    std::_Exit(shared_kib >= mapped_weight_bytes / 1024 ? 0 : 1);
  };
  EXPECT_EXIT(second_process(), testing::ExitedWithCode(0), "");
}

class Fork : public testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Each, Fork, testing::ValuesIn(released_names()),
                         [](const auto& test) { return test.param; });

TEST_P(Fork, ParentAndChildEachGoOnAsIfAlone) {
  const Executable executable(detail::result_of<kiln_executable*>(
      kiln_executable_load, released_path(GetParam()).c_str(), heap::options().get()));
  Exercise exercise(executable.get());
  const auto next = [&](Context& context) {
    return exercise.run(context.get()) == KILN_OK ? exercise.digest() : 0;
  };
  Context alone(executable, 2), forked(executable, 2);
  const std::array expected{next(alone), next(alone), next(alone)};
  ASSERT_NE(expected[2], 0);
  ASSERT_EQ(next(forked), expected[0]);

  std::array<int, 2> turn{};
  ASSERT_EQ(pipe(turn.data()), 0);
  const pid_t child = fork();
  if (child == 0) {
    avoid_the_parents_thread_ids();
    char go = 0;
    const bool is_right =
        read(turn[0], &go, 1) == 1 && next(forked) == expected[1] && next(forked) == expected[2];
    forked = Context(executable);
    std::_Exit(is_right ? 0 : 1);
  }
  EXPECT_EQ(next(forked), expected[1]);
  int status = -1;
  ASSERT_EQ(write(turn[1], "!", 1), 1);
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(next(forked), expected[2]);
  for (const int end : turn) close(end);
}

TEST(Cancel, StopsALoopThatWouldNeverEnd) {
  const Executable executable = Executable::load(
      released_path("control"),
      {.custom_ops = {{"halve", [](const CustomCall& call) { halve(call.get(), nullptr); }}}});
  Context context(executable);
  std::array<float, 4> x{INFINITY};
  context.set_input(0, TensorView::of(x.data(), std::array<int64_t, 2>{1, 4}));
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(20ms);
    context.cancel();
  });
  EXPECT_EQ(kiln_context_run(context.get()), KILN_CANCELLED);
  EXPECT_EQ(error_of([&] { context.output(0); }), "the run has been cancelled");
  x = {};
  context.resume();
  context.run();
  EXPECT_THAT(floats(context.output(0)), ElementsAre(1, 1, 1, 1));
}

TEST(Cancel, StopsAReplicaThatWaitsForOneThatNeverComes) {
  ExecutableBuilder builder;
  builder.contents.description.replicas = 2;
  fb::BranchT if_second_replica;
  if_second_replica.steps = if_second_replica.true_steps = 1;
  if_second_replica.condition = std::make_unique<fb::Address>(fb::Space::Replica, 0, 0);
  fb::ExchangeT barrier;
  barrier.group_size = 2;
  barrier.group_stride = 1;
  barrier.source = "barrier";
  builder.step(std::move(if_second_replica));
  builder.step(std::move(barrier));
  builder.launch({.kernel = add_first});
  Context context(builder.load());
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(20ms);
    context.cancel();
  });
  EXPECT_EQ(kiln_context_run(context.get()), KILN_CANCELLED) << kiln_last_error();
}

TEST(Cancel, TakesEffectAtTheNextStepAndChangesNothing) {
  Context* running = nullptr;
  Context context(Executable::load(
      released_path("control"), {.custom_ops = {{"halve", [&](const CustomCall&) { running->cancel(); }}}}));
  running = &context;
  const std::array<float, 4> x{};
  context.set_input(0, TensorView::of(x.data(), std::array<int64_t, 2>{1, 4}));
  EXPECT_EQ(kiln_context_run(context.get()), KILN_CANCELLED);
  EXPECT_THAT(floats(context.variable(0)), ElementsAre(1, 1, 1, 1));
}

TEST(Cancel, BeforeARunChangesNothing) {
  for (const char* name : {"training", "pipeline"}) {
    const Executable executable = Executable::load(released_path(name));
    Exercise exercise(executable.get());
    ASSERT_EQ(exercise.run(Context(executable).get()), KILN_OK);
    const uint64_t expected = exercise.digest();
    Context context(executable);
    context.cancel();
    for (int i = 0; i < 2; ++i) EXPECT_EQ(exercise.run(context.get()), KILN_CANCELLED);
    context.resume();
    EXPECT_EQ(exercise.run(context.get()), KILN_OK);
    EXPECT_EQ(exercise.digest(), expected);
  }
}

}  // namespace
}  // namespace kiln::runtime
