// What a run keeps on the device, and what it asks of the driver.

#include <filesystem>
#include <fstream>
#include <thread>

#include "driver.h"
#include "kiln/capture/capture.h"
#include "kiln/capture/ops.h"
#include "kiln/compiler/verify/cross_check.h"
#include "kiln/fixtures/error_of.h"
#include "kiln/fixtures/temporary_folder.h"
#include "kiln/ir/interpret/interpreter.h"
#include "kiln/ir/text.h"
#include "kiln/random/programs.h"
#include "kiln/random/results.h"
#include "kiln/runtime/api/internal.h"
#include "on_gpu.h"

namespace kiln {
namespace {

using fixtures::error_of;
using testing::HasSubstr;

Module layers(int count, int64_t width) {
  Capture capture;
  const Tensor input = capture.input("x", DType::f32, {Dim::symbol("n", {1, 8}), width});
  Tensor x = input;
  for (int i = 0; i < count; ++i)
    x = ops::tanh(ops::matmul(x, ops::constant(noise(DType::f32, {width, width}, i))) / 16);
  capture.end_entry({"main", Tensors{input}, std::vector{Output{"y", x}}});
  return capture.finish();
}

/// Adds to a variable, and only then looks up its indices in the sum.
Module counting_lookup(int64_t size) {
  Capture capture;
  const Tensor indices = capture.input("indices", DType::i64, {Dim::symbol("n")});
  const auto counts = capture.variable("counts", Array::of(DType::f32, {size}, std::vector<double>(size, 1)));
  counts.write(counts.read() + 1);
  capture.end_entry(
      {"main", Tensors{indices}, std::vector{Output{"y", ops::take(counts.read(), indices, 0)}}});
  return capture.finish();
}

Array indices(const Ints& values) { return Array::of(DType::i64, {std::ssize(values)}, values); }

TEST(OnTheDevice, CommandsAreRecordedOnceForEachSetOfSizes) {
  runtime::Context context(load_on_gpu(layers(3, 64)));
  const std::vector<Array> large{noise(DType::f32, {8, 64})}, small{noise(DType::f32, {2, 64})};
  const std::vector<Array> expected = run_once(context, large);
  run_once(context, small);
  const int recordings = driver.recordings, submissions = driver.submissions;
  EXPECT_TRUE(run_once(context, large) == expected);
  run_once(context, small);
  EXPECT_EQ(driver.recordings, recordings);
  EXPECT_EQ(driver.submissions, submissions + 2);
}

TEST(OnTheDevice, WeightsAndVariablesDoNotTravelInARun) {
  constexpr int64_t size = 1 << 16;
  for (const auto& [module, input] : {std::pair(layers(2, 256), noise(DType::f32, {1, 256})),
                                      std::pair(counting_lookup(size), indices({3}))}) {
    runtime::Context context(load_on_gpu(clone(module)));
    driver.copied_bytes = 0;
    run_once(context, {input});
    EXPECT_THAT(driver.copied_bytes.load(), testing::AllOf(testing::Gt(0), testing::Lt(size)));
  }
}

TEST(OnTheDevice, OnlyADependencyGetsABarrier) {
  const auto barriers_for = [](const std::string& second_operand) {
    const std::string text = "graph(%a: f32[9], %b: f32[9]) {\n%c = softmax %a axes=[0]\n%d = softmax " +
                             second_operand + " axes=[0] log=true\nreturn %c, %d\n}";
    runtime::Context context(load_on_gpu(parse_module(text)));
    driver.barriers = 0;
    run_once(context, {noise(DType::f32, {9}), noise(DType::f32, {9})});
    return driver.barriers.load();
  };
  EXPECT_EQ(barriers_for("%c"), barriers_for("%b") + 1);
}

TEST(OnTheDevice, ABudgetBoundsDeviceMemory) {
  constexpr int64_t budget = 1 << 20;
  const uint64_t before = driver.peak_device_bytes = driver.device_bytes.load();
  compare_on_gpu({layers(4, 512), {{noise(DType::f32, {8, 512})}}}, {.memory = {.budget = budget}});
  EXPECT_THAT(driver.peak_device_bytes - before, testing::AllOf(testing::Gt(0), testing::Le(budget)));
}

TEST(OnTheDevice, ABadIndexNamesItsNodeAndChangesNoVariable) {
  // A small variable is kept in the journal, and the write to a large one waits for the commit.
  for (const int64_t size : {5, 1 << 16}) {
    runtime::Context context(load_on_gpu(counting_lookup(size)));
    EXPECT_EQ(run_once(context, {indices({0})})[0].values<double>()[0], 2);
    Ints many(3000, size + 7);
    many[0] = -1;
    many[1] = int64_t{1} << 40;
    EXPECT_THAT(error_of([&] { run_once(context, {indices(many)}); }),
                testing::AllOf(HasSubstr("program_test.cpp"),
                               HasSubstr(fmt::format(
                                   "index 1099511627776 is out of range for an axis of size {}", size))));
    EXPECT_EQ(run_once(context, {indices({-1})})[0].values<double>()[0], 3);
  }
}

TEST(OnTheDevice, KernelsReportTheirFaults) {
  const auto error_from = [](const std::string& inputs, const std::string& node,
                             const std::vector<Array>& given) {
    runtime::Context context(load_on_gpu(
        parse_module(fmt::format("graph({}) {{\n%y = {} from \"culprit\"\nreturn %y\n}}", inputs, node))));
    return error_of([&] { run_once(context, given); });
  };
  EXPECT_EQ(error_from("%a: i64[2], %b: i64[2]", "div %a, %b", {indices({1, 2}), indices({1, 0})}),
            "culprit: integer division by zero");
  EXPECT_EQ(error_from("%t: f32[n], %i: i64[1]", "gather %t, %i shape=[1] strides=[0] stride=1 limit=n",
                       {noise(DType::f32, {0}), indices({0})}),
            "culprit: index 0 is out of range for an axis of size 0");
  EXPECT_EQ(error_from("%t: f32[4], %i: i64[n], %v: f32[n]",
                       "scatter %t, %i, %v shape=[n] strides=[0] stride=1 limit=4",
                       {noise(DType::f32, {4}), indices({1, -5, 1 << 30}), noise(DType::f32, {3})}),
            "culprit: index -5 is out of range for an axis of size 4");
}

/// Debian 12's lavapipe ends all loops after 65,535 trips in one invocation.
TEST(OnTheDevice, ALongLoopGivesTheRightAnswerOrAnError) {
  constexpr int64_t length = 70000;
  runtime::Context context(load_on_gpu(
      parse_module("graph(%x: f32[n]) {\n%y = accumulate %x reduction=product axes=[0]\nreturn %y\n}")));
  const Array ones = Array::of(DType::f32, {length}, std::vector<double>(length, 1));
  try {
    EXPECT_TRUE(run_once(context, {ones})[0] == ones);
  } catch (const runtime::Error& error) {
    EXPECT_THAT(error.what(), HasSubstr("has cut a long loop short"));
  }
}

TEST(OnTheDevice, WhatItCannotRunIsListed) {
  const std::string text = R"(graph(%a: f32[1000000000], %b: f64[30000,30000]) {
    %c = exp %a from "first"
    %d = neg %b from "second"
    return %c, %d
  })";
  EXPECT_THAT(error_of([&] { load_on_gpu(parse_module(text)); }),
              testing::AllOf(HasSubstr("first: a tensor must be smaller than 2 GiB"),
                             HasSubstr("second: a tensor must be")));
  const std::string pairs = R"(graph(%x: u8[n,1], %z: u8[1,n]) {
    %a = broadcast %x shape=[n,n]
    %b = broadcast %z shape=[n,n]
    %c = max %a, %b
    %y = reduce %c axes=[0,1]
    return %y
  })";
  runtime::Context context(load_on_gpu(parse_module(pairs)));
  EXPECT_THAT(
      error_of([&] { run_once(context, {noise(DType::u8, {50000, 1}), noise(DType::u8, {1, 50000})}); }),
      HasSubstr("would count to 2500000000"));
}

TEST(OnTheDevice, StreamsStagesAndReplicasRun) {
  const random::Sample sample{layers(4, 32), {{noise(DType::f32, {3, 32})}}};
  EXPECT_NO_THROW(compare_on_gpu(sample, {.distribution = {.stages = 2}}));

  const random::Sample collectives = random::make_collectives(1);
  runtime::Context context(
      load_on_gpu(random::with_feeds(random::make_collectives(1)).module, {.distribution = {.replicas = 2}}));
  runtime::Stream stream(context);
  const Array& x = collectives.runs[0][0];
  stream.push("x", {KILN_I32, x.shape(), x.bytes().data()});
  EXPECT_TRUE(std::ranges::equal(stream.pop("y")->bytes(),
                                 interpret_replicas(collectives.module, 2, {x})[0].bytes()));
}

TEST(OnTheDevice, ContextsRunSideBySide) {
  const runtime::Executable executable = load_on_gpu(layers(3, 64));
  const auto result_for = [&](uint64_t seed) {
    runtime::Context context(executable);
    return run_once(context, {noise(DType::f32, {5, 64}, seed)});
  };
  std::vector<std::vector<Array>> results(4);
  std::vector<std::jthread> threads(results.size());
  for (size_t i = 0; i < results.size(); ++i)
    threads[i] = std::jthread([&, i] { results[i] = result_for(i); });
  threads.clear();
  for (size_t i = 0; i < results.size(); ++i) EXPECT_TRUE(results[i] == result_for(i));
}

TEST(OnTheDevice, TheDriversPipelinesAreKeptUnlessDamaged) {
  const fixtures::TemporaryFolder folder;
  const std::string cache = folder / "cache";
  setenv("KILN_CACHE", cache.c_str(), /*replace=*/1);
  const auto bytes_given = [] {
    load_on_gpu(layers(1, 16));
    return driver.cache_bytes_given.load();
  };
  EXPECT_EQ(bytes_given(), 0);
  EXPECT_GT(bytes_given(), 0);
  std::ofstream(std::filesystem::directory_iterator(cache)->path(), std::ios::app) << "more";
  EXPECT_EQ(bytes_given(), 0);
  setenv("KILN_CACHE", "off", /*replace=*/1);
}

}  // namespace
}  // namespace kiln
