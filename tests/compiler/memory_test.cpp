// What the memory passes choose, and what explicit remote buffers do. random_graph_test.cpp checks results.

#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "compiled.h"
#include "kiln/compiler/compile.h"
#include "kiln/compiler/verify/cross_check.h"
#include "kiln/exec_format/fields.h"
#include "kiln/fixtures/temporary_folder.h"

namespace kiln {
namespace {

using namespace ops;
using fb::Action;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int64_t kib = 1 << 10, mib = 1 << 20;

Array pattern(const Ints& shape, double scale = 1) {
  Numbers values(product(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = scale * std::sin(static_cast<double>(i * i % 1009));
  return Array::of(DType::f32, shape, values);
}

CompileOptions with(const MemoryOptions& memory) { return {.targets = {"host"}, .memory = memory}; }

int64_t saved(const Compiled& program, std::string_view kind) {
  int64_t bytes = 0;
  for (const fb::MemoryItem* item : exec_format::or_empty(description(program.executable).memory_savings()))
    if (item->kind()->string_view() == kind) bytes += static_cast<int64_t>(item->bytes());
  return bytes;
}

int64_t arena_of(const Compiled& program) {
  return expression_values(program.context)[program.entry().arena_bytes()];
}

/// A table of 4 MiB, eight weights of 256 KiB and one of 4 MiB.
Module language_model() {
  Capture capture;
  const Tensor tokens = capture.input("tokens", DType::i64, {3});
  Tensor x = take(constant(pattern({4096, 256})), tokens);
  for (int layer = 0; layer < 8; ++layer) x = tanh(matmul(x, constant(pattern({256, 256}, 0.1))));
  end_entry(capture, {tokens}, {matmul(x, constant(pattern({256, 4096})))});
  return capture.finish();
}
const std::vector<Array> tokens{Array::of<int64_t>(DType::i64, {3}, {7, -1, 4000})};

/// Twelve tensors of 256 KiB that are all needed again on the way back. `layer` makes each from the last.
Module there_and_back(const std::function<Tensor(const Tensor&, int)>& layer) {
  Capture capture;
  const Tensor input = capture.input("x", DType::f32, {256, 256});
  Tensors layers{input};
  for (int i = 0; i < 12; ++i) layers.push_back(layer(layers.back(), i));
  Tensor x = layers.back();
  for (int i = 11; i > 0; --i) x = softmax(x * layers[i], i % 2);
  end_entry(capture, {input}, {x});
  return capture.finish();
}
Tensor turned(const Tensor& x, int i) { return softmax(x * 9, i % 2); }
const std::vector<Array> square{pattern({256, 256})};

TEST(Budget, ThatIsAmpleChangesNothing) {
  const Compiled program(language_model(), {}, with({.budget = 64 * mib}));
  EXPECT_EQ(program.count(Action::Transfer) + program.count(Action::TransferRows), 0);
}

TEST(Budget, GivesUpTheTableFirstAndKeepsWhatFits) {
  const auto expected = Compiled(language_model()).run(tokens);
  Compiled roomy(language_model(), {}, with({.budget = 9 * mib, .worker_limit = 2}));
  EXPECT_EQ(saved(roomy, "streamed by rows"), 4 * mib);
  EXPECT_EQ(roomy.count(Action::Transfer), 0);
  EXPECT_EQ(roomy.run(tokens), expected);

  Compiled tight(language_model(), {}, with({.budget = 3 * mib}));
  EXPECT_LT(saved(tight, "streamed in slices") + saved(tight, "streamed"), 6 * mib);
  EXPECT_GE(saved(tight, "streamed in slices"), 4 * mib);
  EXPECT_GT(tight.count(Action::Wait), 0);
  EXPECT_EQ(tight.run(tokens), expected);
}

TEST(Budget, ARowOutOfRangeFailsTheRunOnly) {
  Compiled program(language_model(), {}, with({.budget = mib}));
  EXPECT_THAT(program.error_from({Array::of<int64_t>(DType::i64, {3}, {0, 4096, 1})}),
              AllOf(HasSubstr("memory_test.cpp"), HasSubstr("index 4096 is out of range")));
  EXPECT_EQ(program.run(tokens), Compiled(language_model()).run(tokens));
}

TEST(Budget, LimitsTheWorkers) {
  const Compiled program(language_model(), {}, with({.budget = mib, .worker_limit = 2}));
  EXPECT_EQ(thread_count(runtime::Context(program.executable, 8)), 2);
}

TEST(Budget, WithoutIoTilesNothingWaits) {
  const Compiled program(language_model(), {}, with({.budget = mib, .io_tiles = 0}));
  EXPECT_GT(program.count(Action::Transfer), 0);
  EXPECT_EQ(program.count(Action::Wait), 0);
}

TEST(Budget, TakesNoMeasureThatIsOff) {
  const auto error = fixtures::error_of(
      [] { Compiled(language_model(), {}, with({.budget = 8 * mib, .offload_weights = Switch::off})); });
  EXPECT_THAT(error, AllOf(HasSubstr("the smallest that works is 10"), HasSubstr("a weight of")));
}

TEST(Budget, RefusesASizeThatNothingBounds) {
  Capture capture;
  const Tensor n = capture.input("n", DType::i64, {});
  end_entry(capture, {n}, {sum(cumsum(arange(to_size(n)), 0))});
  EXPECT_THAT(fixtures::error_of([&] { Compiled(capture.finish(), {}, with({.budget = mib})); }),
              AllOf(HasSubstr("memory_test.cpp"), HasSubstr("depends on data")));
}

TEST(Budget, IsMetByRecomputingOrBySpilling) {
  const auto expected = Compiled(there_and_back(turned)).run(square);
  Compiled recomputing(there_and_back(turned), {},
                       with({.budget = 2 * mib, .offload_activations = Switch::off, .worker_limit = 1}));
  EXPECT_GT(saved(recomputing, "recomputed"), 0);
  EXPECT_EQ(recomputing.count(Action::Transfer), 0);
  EXPECT_EQ(recomputing.run(square), expected);

  Compiled spilling(there_and_back(turned), {},
                    with({.budget = 2 * mib, .recompute = Switch::off, .worker_limit = 1}));
  EXPECT_GT(saved(spilling, "spilled"), 0);
  EXPECT_EQ(saved(spilling, "recomputed"), 0);
  EXPECT_EQ(spilling.run(square), expected);
}

TEST(Budget, RecomputesWhatIsCheapAndSpillsWhatIsDear) {
  const auto dear = [](const Tensor& x, int) { return tanh(matmul(matmul(x, x), x)); };
  const Compiled program(there_and_back(dear), {}, with({.budget = 2 * mib, .worker_limit = 1}));
  EXPECT_GT(saved(program, "spilled"), 0);
  EXPECT_EQ(saved(program, "recomputed"), 0);
  EXPECT_GT(
      saved(Compiled(there_and_back(turned), {}, with({.budget = 3 * mib, .worker_limit = 1})), "recomputed"),
      0);
}

TEST(Recomputation, NeverRepeatsAnEffect) {
  int calls = 0;
  const auto noisy = [](const Tensor& x, int i) {
    return turned(custom({.name = "count", .infer = std::identity()}, {x})[0], i);
  };
  const auto count = [&](const runtime::CustomCall& call) {
    std::ranges::fill(call.output_as<float>(0), static_cast<float>(++calls));
  };
  Compiled program(there_and_back(noisy), {{"count", count}}, with({.recompute = Switch::on}));
  program.run(square);
  EXPECT_EQ(calls, 12);
}

TEST(Recomputation, CheckpointsNeedNoBudget) {
  Compiled plain(there_and_back(turned));
  Compiled marked(there_and_back(
      [](const Tensor& x, int i) { return i % 4 == 3 ? checkpoint(turned(x, i)) : turned(x, i); }));
  EXPECT_EQ(marked.run(square), plain.run(square));
  EXPECT_EQ(saved(marked, "recomputed"), 9 * 256 * kib);
  EXPECT_LE(arena_of(marked), arena_of(plain) * 7 / 12);
}

TEST(Spilling, TensorsOfOneTypeShareABufferUnlessTheyMayNot) {
  const auto buffers = [](bool merges) {
    Capture capture;
    const Tensor input = capture.input("x", DType::f32, {64, 64});
    Tensor x = input;
    for (int block = 0; block < 4; ++block) {
      const Tensor skip = softmax(x, 0);
      x = matmul(matmul(matmul(matmul(skip, input), input), input), input) * 0.01;
      x = softmax(softmax(x, 1) + skip, 1);
    }
    end_entry(capture, {input}, {x});
    const Compiled program(capture.finish(), {},
                           with({.offload_activations = Switch::on, .merge_remote_buffers = merges}));
    return exec_format::or_empty(description(program.executable).remote_buffers()).size();
  };
  EXPECT_EQ(buffers(true), 1);
  EXPECT_EQ(buffers(false), 4);
}

Module accumulator() {
  Capture capture;
  const State total = capture.variable("total", floats(Numbers(4096, 1)));
  const Tensor x = capture.input("x", DType::f32, {1});
  total.write(total.read() + x);
  end_entry(capture, {x}, {sum(total.read())});
  return capture.finish();
}

TEST(OffloadedVariables, AreReadSetAndResetAsAnyOther) {
  Compiled program(accumulator(), {}, with({.offload_variables = Switch::on}));
  EXPECT_EQ(saved(program, "offloaded variable"), 16 * kib);
  EXPECT_THAT(program.run({floats({2})}), ElementsAre(Numbers{3 * 4096}));
  EXPECT_THAT(program.context.variable(0).as<float>(), testing::Each(3));
  const std::vector<float> fives(4096, 5);
  program.context.set_variable(0, runtime::TensorView::of(fives.data(), Ints{4096}));
  EXPECT_THAT(program.run({floats({1})}), ElementsAre(Numbers{6 * 4096}));
  program.context.reset_variable(0);
  EXPECT_THAT(program.run({floats({0})}), ElementsAre(Numbers{4096}));
}

TEST(OffloadedVariables, AFullDiskFailsTheRunAndSpoilsThem) {
  Compiled program(accumulator(), {}, with({.offload_variables = Switch::on}));
  // The system refuses writes past this limit as it does those to a full disk.
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small{4 * kib, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = program.error_from({floats({2})});
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(error, HasSubstr("cannot write a temporary file"));
  EXPECT_THAT(program.error_from({floats({2})}), HasSubstr("must be set or reset"));
  program.context.reset_variable(0);
  EXPECT_THAT(program.run({floats({2})}), ElementsAre(Numbers{3 * 4096}));
}

TEST(RemoteBuffers, StartAsZerosAndKeepTheirEntries) {
  Capture capture;
  const Tensor x = capture.input("x", DType::f32, {2}), slot = capture.input("slot", DType::i64, {});
  const Dim index = to_size(slot);
  const Tensor old = io_tile_copy(remote_load("ring", DType::f32, {2}, index, 3));
  remote_store("ring", io_tile_copy(x * 2), index, 3);
  end_entry(capture, {x, slot}, {old});
  Compiled program(capture.finish());
  EXPECT_THAT(program.run({floats({1, 2}), integer(2)}), ElementsAre(Numbers{0, 0}));
  EXPECT_THAT(program.run({floats({3, 4}), integer(0)}), ElementsAre(Numbers{0, 0}));
  EXPECT_THAT(program.error_from({floats({3, 4}), integer(3)}), HasSubstr("an entry of 'ring'"));
  EXPECT_THAT(program.run({floats({5, 6}), integer(2)}), ElementsAre(Numbers{2, 4}));
  EXPECT_EQ(program.count(Action::Wait), 1);
}

TEST(RemoteBuffers, UsesMustAgree) {
  Capture capture;
  remote_store("b", ones({2}));
  end_entry(capture, {}, {remote_load("b", DType::f32, {3})});
  EXPECT_THAT(fixtures::error_of([&] { Compiled(capture.finish()); }),
              HasSubstr("'b' has 1 of f32[2] elsewhere"));
}

TEST(Overlays, TakeTurnsInOneRoom) {
  Capture capture;
  const Tensor x = capture.input("x", DType::f32, {2});
  const auto twice = [](const Tensors& given) { return Tensors{given[0] * 2}; };
  const auto around = [&](const Tensors& given) {
    return Tensors{call(twice, {given[0] + 1}, "inner")[0] - 5};
  };
  remote_code_load("outer");
  end_entry(capture, {x}, call(twice, call(around, {x}, "outer")));
  const Module module = capture.finish();
  Compiled program(clone(module));
  EXPECT_EQ(description(program.executable).overlays()->size(), 2);
  for (int run = 0; run < 2; ++run) EXPECT_THAT(program.run({floats({1, 2})}), ElementsAre(Numbers{-2, 2}));
  runtime::Context jit(compile_just_in_time(clone(module)));
  EXPECT_THAT(run_once(jit, {floats({1, 2})})[0].values<double>(), ElementsAre(-2, 2));
}

TEST(Overlays, ANameThatNoCallHasIsRefused) {
  Capture capture;
  remote_code_load("typo");
  end_entry(capture, {}, {ones({1})});
  EXPECT_THAT(fixtures::error_of([&] { Compiled(capture.finish()); }), HasSubstr("the overlay 'typo'"));
}

class StreamedFile : public testing::TestWithParam<int> {
 protected:
  StreamedFile() { compile_to_file(language_model(), with({.budget = mib, .io_tiles = GetParam()}), path); }

  std::string error_from(runtime::Context& context) {
    return fixtures::error_of([&] { run_once(context, tokens); });
  }

  fixtures::TemporaryFolder folder;
  const std::string path = folder / "model.kiln";
};

TEST_P(StreamedFile, DamageFailsTheRunUntilItIsRepaired) {
  runtime::Context context(runtime::Executable::load(path));
  const std::vector<Array> expected = run_once(context, tokens);
  const auto flip_a_bit = [&] {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const auto byte = static_cast<char>(file.seekg(9 * mib).get() ^ 1);
    file.seekp(9 * mib).put(byte);
  };
  flip_a_bit();
  EXPECT_THAT(error_from(context), AllOf(HasSubstr("model.kiln"), HasSubstr("damaged")));
  flip_a_bit();
  EXPECT_EQ(run_once(context, tokens), expected);
}

TEST_P(StreamedFile, AShortReadFailsTheRun) {
  runtime::Context context(runtime::Executable::load(path));
  std::filesystem::resize_file(path, 9 * mib);
  EXPECT_THAT(error_from(context), HasSubstr("cut short"));
}

INSTANTIATE_TEST_SUITE_P(IoTiles, StreamedFile, testing::Values(0, 2));

}  // namespace
}  // namespace kiln
