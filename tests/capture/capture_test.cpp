#include "kiln/capture/capture.h"

#include <gmock/gmock.h>

#include "kiln/capture/ops.h"
#include "kiln/fixtures/error_of.h"
#include "kiln/ir/interpret/interpreter.h"

namespace kiln {
namespace {

using enum DType;
using fixtures::error_of;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

std::string this_line(std::source_location where = std::source_location::current()) {
  return fmt::format("capture_test.cpp:{}", where.line());
}

class CaptureTest : public testing::Test {
 protected:
  std::string error_from(const Boundary& boundary) {
    return error_of([&] { capture.end_entry(boundary); });
  }

  Capture capture;
  Tensor a = capture.input("a", f32, {2});
  Tensor b = capture.input("b", f32, {2});
};

TEST_F(CaptureTest, InfersInputsByFirstUseAndOutputsThatNothingConsumed) {
  capture.input("unused", f32, {});
  const Tensor doubled = b * 2;
  ops::relu(doubled - a);
  ops::sum(doubled);
  ops::ones({3}) + 1;
  const Module module = capture.finish();
  EXPECT_THAT(module.entries[0].input_names, ElementsAre("b", "a", "unused"));
  EXPECT_THAT(module.entries[0].output_names, ElementsAre("output0", "output1"));
  const auto results = Interpreter(module).run(
      {Array::of<double>(f32, {2}, {1, 2}), Array::of<double>(f32, {2}, {5, 1}), Array(f32, {})});
  EXPECT_THAT(results[0].values<double>(), ElementsAre(0, 3));
  EXPECT_THAT(results[1].values<double>(), ElementsAre(6));
}

TEST_F(CaptureTest, KeepsAGivenBoundaryAndDropsWhatItDoesNotNeed) {
  ops::exp(a);
  capture.end_entry({.name = "negate", .inputs = Tensors{b}, .outputs = {{{"y", -b}}}});
  const Module module = capture.finish();
  ASSERT_EQ(module.entries.size(), 1);
  EXPECT_EQ(module.entries[0].name, "negate");
  EXPECT_THAT(module.entries[0].input_names, ElementsAre("b"));
  EXPECT_EQ(module.entries[0].graph.nodes().size(), 1);
}

TEST_F(CaptureTest, RefusesAWrongBoundary) {
  const Tensor c = a + b;
  EXPECT_THAT(error_from({.inputs = Tensors{a}}), HasSubstr("input 'b' is used but not listed"));
  EXPECT_THAT(error_from({.inputs = Tensors{a, b, a}}), HasSubstr("input 'a' is listed twice"));
  EXPECT_THAT(error_from({.inputs = Tensors{a, b, c}}), HasSubstr("computed at capture_test.cpp"));
  EXPECT_THAT(error_from({.outputs = {{{"y", c}, {"y", a}}}}), HasSubstr("two outputs are named 'y'"));
  EXPECT_THAT(error_of([&] { capture.input("a", f32, {}); }), HasSubstr("two inputs are named 'a'"));
  capture.end_entry();
  EXPECT_THAT(error_from({.inputs = Tensors{a}}), HasSubstr("another capture or entry point"));
}

TEST_F(CaptureTest, ErrorsNameTheCallersLine) {
  const Tensor c = ops::zeros({3});
  EXPECT_EQ(error_of([&] { a + c; }), this_line() + ": cannot broadcast [2] with [3]");
  EXPECT_THAT(error_of([&] { ops::matmul(a, c); }), StartsWith(this_line() + ": "));
  EXPECT_THAT(error_of([&] { ops::reshape(a, {5}); }), StartsWith(this_line() + ": "));
  EXPECT_THAT(error_of([&] { ops::zeros({-2}); }), StartsWith(this_line() + ": "));
  EXPECT_THAT(error_of([&] { ops::concat({a, c}, 1); }), StartsWith(this_line() + ": "));
}

TEST_F(CaptureTest, NodesKeepTheCallersLineOrTheScopesName) {
  {
    const SourceScope named("layer");
    ops::exp(a);
  }
  const std::string line = (ops::softplus(b), this_line());
  const Module module = capture.finish();
  EXPECT_EQ(module.entries[0].graph.nodes().front()->source(), "layer");
  EXPECT_EQ(module.entries[0].graph.nodes().back()->source(), line);
}

TEST_F(CaptureTest, AnInnerCaptureIsSeparate) {
  {
    const Capture inner;
    EXPECT_THAT(error_of([&] { -a; }), HasSubstr("another capture"));
  }
  EXPECT_EQ((-a).type(), a.type());
}

TEST(Capture, IsNeededForOps) {
  EXPECT_THAT(error_of([] { ops::zeros({1}); }), HasSubstr("while a Capture is alive"));
}

TEST(Capture, EntryPointsShareVariables) {
  Capture capture;
  const State total = capture.variable("total", Array(f32, {}));
  const Tensor next = total.read() + capture.input("x", f32, {});
  EXPECT_THAT(error_of([&] { total.write(next > 0); }), HasSubstr("'total' is f32[], not bool[]"));
  total.write(next);
  capture.end_entry({.name = "add", .outputs = {{{"total", next}}}});
  total.write(10);
  capture.end_entry({.name = "reset"});
  const Module module = capture.finish();

  Interpreter interpreter(module);
  const auto add_three = [&] {
    return interpreter.run({Array::of<double>(f32, {}, {3})})[0].values<double>()[0];
  };
  EXPECT_EQ(add_three(), 3);
  EXPECT_EQ(add_three(), 6);
  interpreter.run({}, 1);
  EXPECT_EQ(add_three(), 13);
}

TEST(Promotion, NumbersYieldToTensorsOfTheirKind) {
  const Capture capture;
  const auto of = [](DType dtype) { return ops::ones({1}, dtype); };
  EXPECT_EQ((of(f16) * 2.5).dtype(), f16);
  EXPECT_EQ((of(u8) + 1).dtype(), u8);
  EXPECT_EQ((of(i32) * Dim(4)).dtype(), i32);
  EXPECT_EQ((of(i64) * 0.5).dtype(), f32);
  EXPECT_EQ((of(i32) / 2).dtype(), f32);
  EXPECT_EQ((of(boolean) + 1).dtype(), i64);
  EXPECT_EQ((of(u8) + of(i8)).dtype(), i16);
  EXPECT_EQ((of(i64) + of(f16)).dtype(), f16);
  EXPECT_EQ((of(bf16) + of(f16)).dtype(), f32);
  EXPECT_THAT(error_of([&] { of(u64) + of(i8); }), HasSubstr("no element type holds both u64 and i8"));
  EXPECT_THAT(error_of([&] { of(u8) + 256; }), HasSubstr("256 does not fit in u8"));
  EXPECT_THAT(error_of([&] { of(u64) + -1; }), HasSubstr("-1 does not fit in u64"));
}

TEST(SymbolicBroadcasting, StaysRightWhenASizeTurnsOutToBeOne) {
  Capture capture;
  const Tensor x = capture.input("x", f32, {Dim::symbol("n")}),
               y = capture.input("y", f32, {Dim::symbol("m")});
  EXPECT_EQ((x + y).shape(), (y + x).shape());
  EXPECT_EQ((x + y + x + y).shape(), (x + y).shape());
  capture.end_entry({.outputs = {{{"sum", x + y}}}});
  const Module module = capture.finish();
  const auto add = [&](const std::vector<double>& a, const std::vector<double>& b) {
    return Interpreter(module)
        .run({Array::of(f32, {std::ssize(a)}, a), Array::of(f32, {std::ssize(b)}, b)})[0]
        .values<double>();
  };
  EXPECT_THAT(add({1, 2}, {10, 20}), ElementsAre(11, 22));
  EXPECT_THAT(add({1}, {10, 20}), ElementsAre(11, 21));
  EXPECT_THAT(add({1, 2}, {10}), ElementsAre(11, 12));
  EXPECT_THAT(add({1}, {}), ElementsAre());
  EXPECT_THAT(error_of([&] { add({1, 2}, {1, 2, 3}); }), HasSubstr("to broadcast"));
}

TEST(SymbolicBroadcasting, ASliceOfATableTakesThePlainLengthAndLeavesACheck) {
  Capture capture;
  const Dim n = Dim::symbol("n");
  EXPECT_THAT((capture.input("x", i64, {n}) + ops::slice(ops::arange(4), 0, 0, n)).shape(), ElementsAre(n));
  const Module module = capture.finish();
  const auto run = [&](int64_t length) { return Interpreter(module).run({Array(i64, {length})})[0]; };
  EXPECT_THAT(run(3).values<int64_t>(), ElementsAre(0, 1, 2));
  EXPECT_THAT(error_of([&] { run(5); }), HasSubstr("needs n <= 4"));
}

}  // namespace
}  // namespace kiln
