#include "kiln/ir/interpret/folding.h"

#include "helpers.h"
#include "kiln/ir/builder.h"
#include "kiln/ir/interpret/size_arithmetic.h"
#include "kiln/ir/primitives/elementwise.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/indexing.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/rows.h"
#include "kiln/ir/primitives/state.h"

namespace kiln {
namespace {

class Folding : public testing::Test {
 protected:
  Value* dims(const Shape& values) { return build.add(Dims{DType::i64, {std::ssize(values)}, values}); }

  Graph graph;
  Builder build{graph, "here"};
  Dim n = Dim::symbol("n"), m = Dim::symbol("m", {1, 9});
};

TEST_F(Folding, SmallConstantsAreComputedAtOnce) {
  Value* x = build.constant(Array::of<double>(DType::f32, {2}, {1, 2}));
  const Literal sum = *known_literal(build.add(Fn::add, {x, build.filled(x->type(), 10)}));
  EXPECT_EQ(sum.recipe_depth(), 0);
  EXPECT_THAT(sum.array().values<double>(), testing::ElementsAre(11, 12));
}

TEST_F(Folding, ALargeResultStaysARecipe) {
  int reads = 0;
  const auto weights = [&] {
    ++reads;
    return Array::of(DType::i64, {2, 50000}, first_axes(100000));
  };
  Value* x = build.constant(Literal({DType::i64, {2, 50000}}, weights, 1));
  const Literal folded = build.add(Fn::neg, {build.transpose(x, {1, 0})})->made_by<Constant>()->value;
  EXPECT_EQ(reads, 0);
  EXPECT_EQ(folded.array().values<int64_t>()[1], -50000);
}

TEST_F(Folding, ABroadcastStaysAViewOfItsScalar) {
  Value* filled = build.filled({DType::f32, {n, 1000}}, 2);
  EXPECT_TRUE(filled->made_by<Broadcast>());
  EXPECT_EQ(known_scalar(filled)->values<double>()[0], 2);
  EXPECT_TRUE(build.filled({DType::f32, {1000}}, 2)->made_by<Broadcast>());
}

TEST_F(Folding, NothingHugeIsComputedForASmallResult) {
  Value* numbers = build.add(Iota{{1LL << 40}, {1}, 0});
  EXPECT_TRUE(build.add(Reduce{Reduction::max, {0}}, {numbers})->made_by<Reduce>());
  EXPECT_FALSE(known_array(numbers));
  EXPECT_FALSE(known_dims(build.slice(numbers, 0, 0, 2)));
  Value* ones = build.filled({DType::f32, {1LL << 40}}, 1);
  EXPECT_TRUE(build.slice(ones, 0, 0, 1)->made_by<Slice>());
}

TEST_F(Folding, DoublingStopsAtTheSizeOfALargeMask) {
  Value* x = build.constant(Array::of<double>(DType::f32, {2}, {1, 2}));
  while (x->made_by<Constant>()) x = build.add(Concat{0}, {x, build.add(Fn::neg, {x})});
  EXPECT_EQ(x->type().elements(), 2 << 20);
}

TEST_F(Folding, WeightsOfAnySizeStillFold) {
  const TensorType type{DType::f32, {1 << 15, 1 << 15}};
  const auto weights = [&] { return build.constant(Literal(type, [] { return Array(); }, 1)); };
  Value* scaled = build.add(Fn::mul, {weights(), build.filled(type, 2)});
  EXPECT_TRUE(build.add(Concat{0}, Values{scaled, weights(), weights()})->made_by<Constant>());
}

TEST_F(Folding, InputsAndEffectsDoNotFold) {
  EXPECT_FALSE(known_literal(build.add(Fn::neg, {graph.add_input({DType::f32, {1}})})));
  EXPECT_FALSE(known_literal(build.add(ReadVariable{"v", DType::f32, {1}})));
}

TEST_F(Folding, ShapeArithmeticBecomesDimensions) {
  Value* shape = dims({n, m, 8});
  Value* middle = build.add(Gather{{{1}, {0}, 0}, 1, 3}, {shape, dims({-2})});
  Value* count = build.add(Reduce{Reduction::product, {0}}, {shape});
  EXPECT_EQ(known_dims(build.add(Concat{0}, {middle, count, build.slice(shape, 0, 2, 1)})),
            (Shape{m, n * m * 8, 8}));
  EXPECT_TRUE(build.slice(shape, 0, 2, 1)->made_by<Constant>());
}

TEST_F(Folding, AnUndecidedComparisonIsLeftToRunTime) {
  EXPECT_EQ(known_dims(build.add(Fn::equal, {dims({n}), dims({-1})})), Shape{0});
  EXPECT_FALSE(known_dims(build.add(Fn::equal, {dims({n}), dims({1})})));
}

TEST_F(Folding, AnIntegerDivisionByZeroIsLeftToRunTime) {
  for (const Fn fn : {Fn::div, Fn::rem}) {
    EXPECT_TRUE(build.add(fn, {dims({6, 6}), dims({2, 0})})->made_by<Elementwise>());
    EXPECT_TRUE(build.add(fn, {dims({n}), dims({0})})->made_by<Elementwise>());
    Value* counting = build.add(Iota{{3}, {1}, 0});
    EXPECT_TRUE(build.add(fn, {dims({6, 6, 6}), counting})->made_by<Elementwise>());
    EXPECT_TRUE(build.add(fn, {dims({6, 6}), build.slice(counting, 0, 1, 2)})->made_by<Constant>());
  }
  EXPECT_THAT(graph.checks(), testing::IsEmpty());
}

TEST_F(Folding, ADivisionByASizeThatMayBeZeroLeavesACheck) {
  EXPECT_EQ(known_dims(build.add(Fn::div, {dims({8 * m}), dims({m})})), Shape{8});
  EXPECT_THAT(graph.checks(), testing::IsEmpty());
  EXPECT_EQ(known_dims(build.add(Fn::div, {dims({8 * n}), dims({n})})), Shape{8});
  ASSERT_EQ(graph.checks().size(), 1);
  EXPECT_EQ(to_string(graph.checks().front()), "1 <= n");
}

TEST_F(Folding, FoldedDimensionsAgreeWithTheInterpreter) {
  Random random(1);
  int folded = 0;
  for (int trial = 0; trial < 600; ++trial) {
    const Values operands{dims({random.dim({n, m}, 1)}), dims({random.dim({n, m}, 1)})};
    for (const Fn fn : {Fn::add, Fn::sub, Fn::mul, Fn::div, Fn::rem, Fn::min, Fn::max, Fn::equal,
                        Fn::not_equal, Fn::less, Fn::less_equal}) {
      const std::optional<Shape> result = known_dims(build.add(fn, operands));
      const SymbolValues values{{"n", random.between(0, 5)}, {"m", random.between(1, 9)}};
      const Dim a = known_dims(operands[0])->front(), b = known_dims(operands[1])->front();
      if (!result) continue;
      if ((fn == Fn::div || fn == Fn::rem) && b.evaluate(values) == 0) {
        const auto catches_it = [&](const Check& check) { return check.right == b && !check.holds(values); };
        ASSERT_TRUE(std::ranges::any_of(graph.checks(), catches_it)) << a << " by " << b;
        continue;
      }
      ++folded;
      ASSERT_EQ(result->front().evaluate(values), apply(fn, a.evaluate(values), b.evaluate(values), 64))
          << info(fn).name << " of " << a << " and " << b;
    }
  }
  EXPECT_GT(folded, 3000);
}

}  // namespace
}  // namespace kiln
