#include <set>

#include "compiled.h"

namespace kiln {
namespace {

using namespace ops;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

class LateSize : public testing::Test {
 protected:
  Compiled giving(const Tensors& outputs) {
    end_entry(capture, {x, count}, outputs);
    return Compiled(capture.finish());
  }

  Capture capture;
  Tensor x = capture.input("x", DType::f32, {Dim::symbol("n")});
  Tensor count = capture.input("count", DType::i64, {});
};

TEST_F(LateSize, APrefixIsPlannedAtItsBound) {
  const Tensor kept = softmax(take_prefix(x, count) * 0);
  Compiled program = giving({flip(kept, {0}), sum(kept)});
  EXPECT_EQ(program.entry().pool_buffers(), 0);
  EXPECT_THAT(program.run({floats({1, 2, 3}), integer(2)}), ElementsAre(Numbers{0.5, 0.5}, Numbers{1}));
  EXPECT_THAT(program.run({floats({1, 2, 3}), integer(0)}), ElementsAre(Numbers{}, Numbers{0}));
  EXPECT_THAT(program.run({floats({1, 2, 3, 4}), integer(4)}), ElementsAre(Numbers(4, 0.25), Numbers{1}));
}

TEST_F(LateSize, KernelsThatDifferOnlyInTheirSymbolsShareCode) {
  Compiled program = giving({arange(x.size(0)) * 2, arange(to_size(count)) * 2});
  std::multiset<uint32_t> kernels;
  for (const fb::Step* step : *program.entry().steps())
    if (const fb::Launch* launch = step->action_as_Launch()) kernels.insert(launch->kernel());
  EXPECT_THAT(kernels, ElementsAre(0, 0));
  EXPECT_THAT(program.run({floats({0, 0, 0}), integer(2)}), ElementsAre(Numbers{0, 2, 4}, Numbers{0, 2}));
}

TEST_F(LateSize, OneWithoutABoundGrowsInThePool) {
  const Tensor squares = square(arange(to_size(count)));
  Compiled program = giving({sum(squares), amax(squares)});
  EXPECT_EQ(program.entry().pool_buffers(), 1);
  EXPECT_THAT(program.run({floats({}), integer(4)}), ElementsAre(Numbers{14}, Numbers{9}));
  EXPECT_THAT(program.run({floats({}), integer(10001)}), ElementsAre(Numbers{333383335000}, Numbers{1e8}));
}

TEST_F(LateSize, OneOutOfRangeFailsTheRunAndNothingElse) {
  Compiled program = giving({take_prefix(x, count)});
  EXPECT_THAT(program.error_from({floats({1, 2}), integer(3)}),
              EndsWith(": the count must be at most 2, got 3"));
  EXPECT_THAT(program.error_from({floats({1, 2}), integer(-1)}), EndsWith("must be at least 0, got -1"));
  EXPECT_THAT(program.run({floats({1, 2}), integer(1)}), ElementsAre(Numbers{1}));
}

TEST_F(LateSize, ChecksAreMadeOnceItIsKnown) {
  Compiled program = giving({reshape(take_prefix(x, count), {2, 1}) + 1});
  EXPECT_THAT(program.run({floats({1, 2, 3}), integer(2)}), ElementsAre(Numbers{2, 3}));
  try {
    program.run({floats({1, 2, 3}), integer(1)});
    FAIL();
  } catch (const runtime::Error& error) {
    EXPECT_EQ(error.status(), KILN_RUN_FAILED);
    EXPECT_THAT(error.what(), HasSubstr("[2,1] must hold as many elements, got 2 and 1"));
  }
}

TEST_F(LateSize, AnOutputsShapeIsKnownOnlyAfterTheRun) {
  Compiled program = giving({unsqueeze(take_prefix(x, count), {0}) * 2});
  std::vector<float> buffer(2);
  program.context.set_output_buffer(0, std::as_writable_bytes(std::span(buffer)));
  program.run({floats({1, 2, 3}), integer(2)});
  EXPECT_THAT(program.context.predict_output(0).shape, ElementsAre(1, -1));
  EXPECT_THAT(program.context.output(0).shape, ElementsAre(1, 2));
  EXPECT_THAT(buffer, ElementsAre(2, 4));
  EXPECT_EQ(program.error_from({floats({1, 2, 3}), integer(3)}),
            "output 'output0' needs 12 bytes, but its buffer has 8");
}

TEST_F(LateSize, ASliceTakesAStartOfEitherSign) {
  Compiled program = giving({slice(x, 0, to_dim(count))});
  EXPECT_THAT(program.run({floats({1, 2, 3}), integer(-2)}), ElementsAre(Numbers{2, 3}));
  EXPECT_THAT(program.run({floats({1, 2, 3}), integer(INT64_MAX)}), ElementsAre(Numbers{}));
  EXPECT_THAT(program.run({floats({1, 2, 3}), integer(INT64_MIN)}), ElementsAre(Numbers{1, 2, 3}));
}

TEST_F(LateSize, AnUpdateMustLieInside) {
  Compiled program = giving({dynamic_update(x, zeros({2}), 0, count)});
  EXPECT_THAT(program.run({floats({1, 2, 3}), integer(1)}), ElementsAre(Numbers{1, 0, 0}));
  EXPECT_THAT(program.error_from({floats({1, 2, 3}), integer(2)}),
              EndsWith("the start must be at most 1, got 2"));
}

TEST_F(LateSize, OneThatNothingUsesIsNotRead) {
  to_size(count);
  EXPECT_EQ(giving({-x}).count(fb::Action::ReadSymbol), 0);
}

}  // namespace
}  // namespace kiln
