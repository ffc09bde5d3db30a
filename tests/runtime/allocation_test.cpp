#include <gmock/gmock.h>

#include <filesystem>
#include <memory_resource>

#include "heap.h"
#include "kiln/fixtures/error_of.h"
#include "kiln/fixtures/executable_builder.h"
#include "kiln/fixtures/released.h"
#include "vectors.h"

namespace kiln::runtime {
namespace {

using fixtures::Exercise;

TEST(Allocation, NoneOnceTheLargestShapeHasRun) {
  Context context(fixtures::add_ten().load(), 2);
  const std::vector<float> large(5000), small(10), other(10);
  run_on(context, large);
  const void* result = context.output(0).data;

  const int64_t before = heap::requests;
  for (const std::vector<float>* input : {&large, &small, &other, &large}) {
    set_vector(context, 0, *input);
    context.run();
  }
  EXPECT_EQ(heap::requests, before);
  EXPECT_EQ(context.output(0).data, result);
}

TEST(Allocation, NoneInLoopsOfLateSteps) {
  fixtures::ExecutableBuilder builder = fixtures::add_ten();
  fb::EntryT& entry = builder.entry();
  const auto prepend = [&](auto action) {
    (*entry.steps.insert(entry.steps.begin(), std::make_unique<fb::StepT>()))->action.Set(std::move(action));
  };
  entry.late_symbols.push_back(std::make_unique<fb::SymbolT>(fb::SymbolT{.name = "index"}));
  entry.expressions.emplace_back(fb::Operator::Symbol, 1, 0);
  const uint32_t index = entry.expressions.size() - 1;
  entry.pool_buffers = 1;
  builder.contents.description.functions = {"count"};
  fb::ReserveT reserve;
  reserve.buffer = std::make_unique<fb::Address>(fb::Space::Pool, 0, 0);
  reserve.bytes = index;
  prepend(std::move(reserve));
  prepend(fb::HostCallT{});
  prepend(fb::RepeatT{.steps = 2, .count = builder.constant(9000).index, .index = 1});

  int64_t calls = 0;
  Context context(
      builder.load(to_load_options({.custom_ops = {{"count", [&](const CustomCall&) { ++calls; }}}})));
  const std::vector<float> x(10);
  run_on(context, x);
  const int64_t before = heap::requests;
  context.run();
  EXPECT_EQ(heap::requests, before);
  EXPECT_EQ(calls, 18000);
}

class Tally final : public std::pmr::memory_resource {
 public:
  size_t bytes = 0;

 private:
  void* do_allocate(size_t size, size_t alignment) override {
    bytes += size;
    return std::pmr::new_delete_resource()->allocate(size, alignment);
  }
  void do_deallocate(void* memory, size_t size, size_t alignment) override {
    bytes -= size;
    std::pmr::new_delete_resource()->deallocate(memory, size, alignment);
  }
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }
};

TEST(Allocator, AContextHasItsOwnOrElseItsExecutables) {
  Tally shared, own;
  const std::vector<float> x(1000, 1), y(1000, 11);
  {
    const Executable executable = fixtures::add_ten().load(to_load_options({.allocator = &shared}));
    Context first(executable), second(executable, {.allocator = &own});
    EXPECT_EQ(run_on(second, x), y);
    EXPECT_GE(own.bytes, 4000);
    EXPECT_EQ(shared.bytes, 0);
    EXPECT_EQ(run_on(first, x), y);
    EXPECT_EQ(shared.bytes, own.bytes);
  }
  EXPECT_EQ(shared.bytes + own.bytes, 0);
}

TEST(Allocator, HoldsDecompressedWeightsAndAStreamsQueues) {
  Tally tally;
  const Executable network = Executable::load(fixtures::released_path("network"), {.allocator = &tally});
  EXPECT_GT(tally.bytes, 0);

  Context context(fixtures::add_ten().load(), {.allocator = &tally});
  const std::vector<float> x(100'000);
  Stream stream(context);
  stream.push({TensorView::of(x.data(), std::array{std::ssize(x)})});
  stream.pop();
  EXPECT_GE(tally.bytes, 2 * sizeof(float) * x.size());
}

TEST(Allocator, MustAlign) {
  alignas(64) static std::array<std::byte, 4096> memory;
  const loader::Allocator askew{[](size_t, size_t, void*) -> void* { return &memory[8]; },
                                [](void*, size_t, void*) {}};
  EXPECT_EQ(fixtures::error_of([&] { run_on(fixtures::add_ten().load({.allocator = askew}), {1}); }),
            "the allocator gave memory that is not aligned to 64 bytes");
}

class ReleasedFile : public testing::TestWithParam<std::string> {
 protected:
  static int64_t entries_in(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  }

  Executable load() const {
    return Executable(detail::result_of<kiln_executable*>(kiln_executable_load, path.c_str(), options.get()));
  }

  const std::string path = fixtures::released_path(GetParam());
  const detail::Handle<kiln_options> options = heap::options();
  Exercise exercise{load().get()};
};

INSTANTIATE_TEST_SUITE_P(Each, ReleasedFile, testing::ValuesIn(fixtures::released_names()),
                         [](const auto& test) { return test.param; });

TEST_P(ReleasedFile, AllocatesNothingInASteadyState) {
  Context context(load(), 2);
  const Entry entry = context.entry();
  std::optional<Stream> stream;
  if (!entry.streamed_inputs().empty()) stream.emplace(context);
  const std::array<float, 4> sample{};
  const std::array<int64_t, 1> shape{4};
  const auto run = [&] {
    if (!stream) return exercise.run(context.get());
    kiln_tensor tensor{KILN_F32, 1, shape.data(), sample.data()};
    kiln_stream_push(stream->get(), "samples", &tensor, 1, -1);
    return kiln_stream_pop(stream->get(), "squares", &tensor, 1, -1);
  };
  for (int i = 0; i < 10; ++i) run();
  const int64_t before = heap::requests;
  for (int i = 0; i < 100; ++i) ASSERT_EQ(run(), KILN_OK) << kiln_last_error();
  EXPECT_EQ(heap::requests, before);
}

TEST_P(ReleasedFile, SurvivesTheFailureOfEachAllocation) {
  const auto load_and_run = [&] {
    kiln_executable* executable = nullptr;
    kiln_context* context = nullptr;
    kiln_status status = kiln_executable_load(path.c_str(), options.get(), &executable);
    if (status == KILN_OK) status = kiln_context_create(executable, options.get(), &context);
    if (status == KILN_OK) status = exercise.run(context);
    kiln_context_destroy(context);
    kiln_executable_destroy(executable);
    return status;
  };
  ASSERT_EQ(load_and_run(), KILN_OK) << kiln_last_error();
  const uint64_t expected = exercise.digest();
  const int64_t descriptors = entries_in("/proc/self/fd");

  for (const int64_t failures : {1, 1'000'000})
    for (int64_t position = 0;; ++position) {
      const int64_t held = heap::held;
      heap::first_failing = heap::requests + position;
      heap::last_failing = heap::first_failing + failures - 1;
      const kiln_status status = load_and_run();
      heap::last_failing = -1;
      const int64_t leaked = heap::held - held;
      const bool has_failed = heap::requests > heap::first_failing;
      ASSERT_EQ(leaked, 0) << position;
      // A stream may have given its result before its next turn fails.
      if (status == KILN_OK) {
        ASSERT_EQ(exercise.digest(), expected) << position;
      } else {
        ASSERT_EQ(status, KILN_OUT_OF_MEMORY) << position << ": " << kiln_last_error();
      }
      if (has_failed) continue;
      EXPECT_GT(position, 30);
      break;
    }
  EXPECT_EQ(entries_in("/proc/self/fd"), descriptors);
}

TEST_P(ReleasedFile, HasAContextThatWorksAgainAfterRunningOutOfMemory) {
  const Executable executable = load();
  ASSERT_EQ(exercise.run(Context(executable).get()), KILN_OK);
  const uint64_t expected = exercise.digest();
  for (int64_t position = 0, has_failed = 1; has_failed; ++position) {
    Context context(executable);
    heap::last_failing = heap::first_failing = heap::requests + position;
    has_failed = exercise.run(context.get()) != KILN_OK;
    heap::last_failing = -1;
    if (!has_failed) continue;
    for (size_t i = 0; i < executable.variables().size(); ++i) context.reset_variable(i);
    ASSERT_EQ(exercise.run(context.get()), KILN_OK) << position << ": " << kiln_last_error();
    ASSERT_EQ(exercise.digest(), expected) << position;
  }
}

}  // namespace
}  // namespace kiln::runtime
