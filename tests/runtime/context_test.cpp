#include <gmock/gmock.h>

#include "kiln/fixtures/error_of.h"
#include "kiln/fixtures/executable_builder.h"
#include "vectors.h"

namespace kiln::runtime {
namespace {

using namespace fixtures;
using fb::ElementType;
using testing::ElementsAre;
using testing::HasSubstr;

TEST(Signature, GivesNamesTypesShapesAndBounds) {
  const Executable executable = add_ten().load();
  const Entry entry = executable.entries().at(0);
  EXPECT_EQ(entry.name(), "main");
  const kiln_tensor_info input = entry.inputs().at(0);
  EXPECT_STREQ(input.name, "x");
  EXPECT_EQ(input.dtype, KILN_F32);
  ASSERT_EQ(input.rank, 1);
  EXPECT_EQ(input.shape[0], -1);
  EXPECT_STREQ(input.shape_text[0], "n");
  EXPECT_EQ(entry.dims().at(0).max, 100'000);
  EXPECT_EQ(entry.batch_dim(), nullptr);
}

TEST(Context, FollowsChangesOfShapeAndAddress) {
  Context context(add_ten().load());
  for (const size_t size : {3, 0, 100'000, 1, 5000, 5000}) {
    const std::vector<float> output = run_on(context, std::vector<float>(size, size));
    EXPECT_TRUE(output == std::vector<float>(size, size + 10)) << size;
  }
}

TEST(Context, ReadsItsInputsAfreshInEachRun) {
  Context context(add_ten().load());
  std::vector<float> x{1};
  run_on(context, x);
  x[0] = 2;
  context.run();
  EXPECT_THAT(floats(context.output("y")), ElementsAre(12));
}

TEST(Context, PredictsShapesWithoutDisturbingTheLatestResult) {
  Context context(add_ten().load());
  run_on(context, {1, 2});
  context.set_input("x", {KILN_F32, std::array<int64_t, 1>{7}, nullptr});
  EXPECT_THAT(context.predict_output(0).shape, ElementsAre(7));
  EXPECT_THAT(floats(context.output(0)), ElementsAre(11, 12));
  EXPECT_EQ(error_of([&] { context.run(); }), "input 'x': its data is NULL");
}

TEST(Context, WritesIntoTheCallersBuffer) {
  Context context(add_ten().load());
  std::vector<float> y(3, -1);
  context.set_output_buffer(0, std::as_writable_bytes(std::span(y)));
  run_on(context, {1, 2});
  EXPECT_THAT(y, ElementsAre(11, 12, -1));
  EXPECT_EQ(error_of([&] { run_on(context, {1, 2, 3, 4}); }),
            "output 'y': f32[4] needs 16 bytes, but its buffer has 12");
  context.set_output_buffer(0, {});
  EXPECT_THAT(run_on(context, {5}), ElementsAre(15));
  EXPECT_EQ(y[0], 11);
}

TEST(Context, RefusesAnOutputThatOverlapsAnInput) {
  Context context(add_ten().load());
  run_on(context, {1, 2});
  context.set_input(0, context.output(0));
  EXPECT_THAT(error_of([&] { context.run(); }), HasSubstr("output 'y' overlaps input 'x'"));
  std::vector<float> y(2);
  context.set_output_buffer(0, std::as_writable_bytes(std::span(y)));
  context.run();
  EXPECT_THAT(y, ElementsAre(21, 22));
}

class BadInput : public testing::Test {
 protected:
  static Executable two_inputs() {
    ExecutableBuilder builder;
    const Expression batch = builder.symbol("batch", 1, 8), length = builder.symbol("length");
    builder.input("ids", ElementType::I64, {batch, length});
    builder.input("scale", ElementType::F32, {batch, builder.constant(3)});
    builder.output("y", ElementType::F32, {builder.apply(fb::Operator::Add, length, builder.constant(-2))});
    fb::CheckT& check = *builder.entry().checks.emplace_back(std::make_unique<fb::CheckT>());
    check.left = length.index;
    check.relation = fb::Relation::AtMost;
    check.right = builder.constant(512).index;
    check.text = "length <= 512";
    check.reason = "a slice must fit";
    check.source = "positions";
    return builder.load();
  }

  std::string error_with(const std::vector<int64_t>& ids, const std::vector<int64_t>& scale,
                         kiln_dtype ids_type = KILN_I64) {
    return error_of([&] {
      context.set_input("ids", {ids_type, ids, data.data()});
      context.set_input("scale", {KILN_F32, scale, data.data()});
      context.run();
    });
  }

  Context context{two_inputs()};
  std::vector<int64_t> data = std::vector<int64_t>(64);
};

TEST_F(BadInput, SaysWhatWasExpectedAndWhatCame) {
  EXPECT_EQ(error_of([&] { context.output(0); }), "output 'y' has no value before the first run");
  EXPECT_EQ(error_of([&] { context.run(); }), "input 'ids': expected i64[batch, length], got nothing");
  EXPECT_EQ(error_of([&] { context.set_input("id", {}); }),
            "no input is named 'id'; expected one of 'ids', 'scale'");
  EXPECT_EQ(error_of([&] { context.set_input(2, {}); }), "there is no input at index 2; the count is 2");
  EXPECT_EQ(error_with({2, 4}, {2, 3}, KILN_I32), "input 'ids': expected i64[batch, length], got i32[2, 4]");
  EXPECT_EQ(error_with({4}, {2, 3}), "input 'ids': expected i64[batch, length], got i64[4]");
  EXPECT_EQ(error_with({2, -4}, {2, 3}), "input 'ids': expected i64[batch, length], got i64[2, -4]");
  EXPECT_EQ(error_with({2, 4}, {2, 5}), "input 'scale': expected f32[batch, 3], got f32[2, 5]");
}

TEST_F(BadInput, GivesTheDimensionsThatBreakARule) {
  EXPECT_EQ(error_with({9, 4}, {9, 3}),
            "input 'ids': expected i64[batch, length] with batch at most 8, got i64[9, 4]");
  EXPECT_THAT(error_with({0, 4}, {0, 3}), HasSubstr("with batch at least 1"));
  EXPECT_EQ(error_with({2, 4}, {3, 3}),
            "input 'scale': expected f32[batch, 3] with batch = 2, length = 4, got f32[3, 3]");
  EXPECT_EQ(error_with({1, 513}, {1, 3}),
            "positions: a slice must fit: expected length <= 512, got 513 and 512 with length = 513");
  EXPECT_EQ(error_with({1, 1}, {1, 3}),
            "'y' would have the impossible type f32[-1] with batch = 1, length = 1");
  EXPECT_EQ(error_with({2, 4}, {2, 3}), "nothing was thrown");
}

TEST_F(BadInput, RefusesMisalignedData) {
  const std::vector<int64_t> shape{1, 1};
  const char* odd = reinterpret_cast<const char*>(data.data()) + 1;
  EXPECT_EQ(error_of([&] { context.set_input(0, {KILN_I64, shape, odd}); }),
            "input 'ids': its data is not aligned to 8 bytes");
}

/// Fails on each negative element of buffers[0].
int32_t refuse_negatives(void* const* buffers, const int64_t* dims, int64_t begin, int64_t end, void*,
                         kiln_kernel_fault* fault) {
  for (int64_t i = begin; i < end; ++i) {
    const float value = static_cast<const float*>(buffers[0])[i];
    if (value >= 0) continue;
    *fault = {.item = i, .source = 1, .value = static_cast<int64_t>(value), .limit = dims[0]};
    return KILN_KERNEL_INDEX_OUT_OF_RANGE;
  }
  return KILN_KERNEL_OK;
}

/// "main" adds `step` to `total` and then checks its input; "read" gives `total`.
Executable accumulator() {
  ExecutableBuilder builder;
  const Place total = builder.variable("total", {100}), step = builder.variable("step", {1});
  const Expression n = builder.symbol("n");
  const Place x = builder.input("x", ElementType::F32, {n});
  builder.launch({.kernel = add_first, .buffers = {total, step, total}, .items = builder.constant(1)});
  builder.launch({.kernel = refuse_negatives,
                  .buffers = {x},
                  .items = n,
                  .dims = {n},
                  .sources = {"relu", "embedding"}});
  builder.copy(total, builder.output("y", ElementType::F32, {}), builder.constant(4));
  builder.entry().read_only_variables = {step.index};
  builder.begin_entry("read");
  const Place temporary = builder.arena(builder.constant(8 << 20));
  builder.copy(total, temporary, builder.constant(4));
  builder.copy(temporary, builder.output("total", ElementType::F32, {}), builder.constant(4));
  return builder.load();
}

TEST(Variables, PersistInOneContextAcrossEntryPoints) {
  const Executable executable = accumulator();
  Context context(executable), other(executable);
  EXPECT_THAT(run_on(context, {}), ElementsAre(101));
  context.select_entry(executable.find_entry("read"));
  context.run();
  EXPECT_THAT(floats(context.output("total")), ElementsAre(101));
  context.select_entry(0);
  EXPECT_THAT(run_on(context, {}), ElementsAre(102));
  EXPECT_THAT(floats(other.variable(0)), ElementsAre(100));
}

TEST(Variables, CanBeSetAndReset) {
  const Executable executable = accumulator();
  Context context(executable);
  const float five = 5;
  context.set_variable(executable.find_variable("step"), TensorView::of(&five, std::array<int64_t, 1>{1}));
  EXPECT_THAT(run_on(context, {}), ElementsAre(105));
  context.reset_variable(1);
  EXPECT_THAT(run_on(context, {}), ElementsAre(106));
  EXPECT_EQ(error_of([&] { context.set_variable(1, TensorView::of(&five, {})); }),
            "variable 'step': expected f32[1], got f32[]");
}

TEST(Faults, LeaveNoOutputsAndChangeNoVariables) {
  Context context(accumulator());
  const std::string cause = "embedding: index -7 is out of range for an axis of size 2";
  EXPECT_EQ(error_of([&] { run_on(context, {0, -7}); }), cause);
  EXPECT_EQ(error_of([&] { context.output(0); }), cause);
  EXPECT_THAT(floats(context.variable(0)), ElementsAre(100));
  EXPECT_THAT(run_on(context, {0}), ElementsAre(101));
}

TEST(Faults, TheLowestItemsIsReportedAtAnyThreadCount) {
  std::vector<float> x(10'000, 0);
  for (size_t i = 4999; i < x.size(); ++i) x[i] = -static_cast<float>(i);
  for (const int threads : {1, 2, 5}) {
    Context context(accumulator(), threads);
    for (int repeat = 0; repeat < 20; ++repeat)
      ASSERT_THAT(error_of([&] { run_on(context, x); }), HasSubstr("index -4999 "));
  }
}

TEST(Context, RefusesACopyThatLeavesItsBuffer) {
  ExecutableBuilder builder;
  builder.copy(builder.weights({1}), builder.output("y", ElementType::F64, {}), builder.constant(8));
  EXPECT_THAT(error_of([&] { Context(builder.load()).run(); }),
              HasSubstr("a copy reaches outside its buffer"));
}

TEST(Context, ReportsAnArenaThatCannotBeHad) {
  ExecutableBuilder builder;
  builder.entry().arena_bytes = builder.constant(1LL << 60).index;
  Context context(builder.load());
  EXPECT_EQ(kiln_context_run(context.get()), KILN_OUT_OF_MEMORY);
  EXPECT_STREQ(kiln_last_error(), "cannot allocate 1152921504606846976 bytes");
}

TEST(Profiling, GivesATimeForEachStep) {
  Context context(add_ten().load());
  const std::vector<float> x(5);
  set_vector(context, 0, x);
  const auto times = run_timed(context);
  EXPECT_EQ(times.size(), 2);
  for (const StepTime& time : times) EXPECT_EQ(time.count, 1);
  EXPECT_EQ(expression_values(context)[description(context).arena_bytes()], 20);
}

}  // namespace
}  // namespace kiln::runtime
