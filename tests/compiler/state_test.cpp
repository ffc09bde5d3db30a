#include "compiled.h"

namespace kiln {
namespace {

using namespace ops;
using testing::ElementsAre;
using testing::HasSubstr;

/// "append" adds to a cache and sums what it holds, and "peek" only reads it.
Module cache_program() {
  Capture capture;
  const State cache = capture.variable("cache", Array(DType::f32, {4}));
  const State length = capture.variable("length", integer(0));
  const Tensor x = capture.input("x", DType::f32, {Dim::symbol("n")});
  cache.write(dynamic_update(cache.read(), x, 0, length.read()));
  length.write(length.read() + x.size(0));
  end_entry(capture, {x}, {sum(take_prefix(cache.read(), length.read()))}, "append");
  end_entry(capture, {}, {cache.read() * 2}, "peek");
  return capture.finish();
}

TEST(State, ACacheIsUpdatedWhereItLiesAndSharedByEntryPoints) {
  Compiled program(cache_program());
  EXPECT_EQ(program.count(fb::Action::Copy), 0);
  EXPECT_THAT(program.run({floats({1, 2})}), ElementsAre(Numbers{3}));
  EXPECT_THAT(program.run({floats({4})}), ElementsAre(Numbers{7}));
  program.context.select_entry(1);
  EXPECT_THAT(program.run({}), ElementsAre(Numbers{2, 4, 8, 0}));
}

TEST(State, AFullCacheFailsTheRunAndStaysAsItWas) {
  Compiled program(cache_program());
  program.run({floats({1, 2, 3})});
  EXPECT_THAT(program.error_from({floats({4, 5})}), HasSubstr("the start must be at most 2, got 3"));
  EXPECT_THAT(program.run({floats({4})}), ElementsAre(Numbers{10}));
}

TEST(State, AnOldValueOutlivesItsVariablesUpdate) {
  Capture capture;
  const State a = capture.variable("a", floats({1, 2})), b = capture.variable("b", floats({3, 4}));
  const Tensor old_a = a.read(), old_b = b.read();
  a.write(old_b * 2);
  b.write(old_a);
  end_entry(capture, {}, {old_a + a.read(), old_b});
  Compiled program(capture.finish());
  EXPECT_THAT(program.run({}), ElementsAre(Numbers{7, 10}, Numbers{3, 4}));
  EXPECT_THAT(program.run({}), ElementsAre(Numbers{8, 12}, Numbers{1, 2}));
}

TEST(State, BodiesLendTheirEffectsToTheirNode) {
  Capture capture;
  const State total = capture.variable("total", floats({1}));
  const Tensor go = capture.input("go", DType::boolean, {}), before = total.read();
  const auto double_it = [&](Dim, const Tensors&) { return total.write(total.read() * 2), Tensors{}; };
  conditional(go, [&] { return repeat(3, double_it, {}); }, [] { return Tensors{}; });
  end_entry(capture, {go}, {total.read() - before});
  Compiled program(capture.finish());
  EXPECT_THAT(program.run({flag(true)}), ElementsAre(Numbers{7}));
  EXPECT_THAT(program.run({flag(false)}), ElementsAre(Numbers{0}));
  EXPECT_THAT(program.run({flag(true)}), ElementsAre(Numbers{56}));
}

}  // namespace
}  // namespace kiln
