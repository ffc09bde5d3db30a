#include "expect_rewrite.h"
#include "kiln/ir/primitives/products.h"

namespace kiln {
namespace {

const std::string layer = R"(graph(%x: f32[2,5,4], %w: f32[4,3]) {
  %rows = reshape %x shape=[10,4]
  %product = matmul %rows, %w
  %tokens = reshape %product shape=[2,5,3]
  %y = normalize %tokens axes=[2] epsilon=0.001
)";

std::string rows_multiplied(const Module& module) {
  for (const Node* node : module.entries[0].graph.nodes())
    if (node->as<Matmul>()) return to_string(node->result()->shape()[0]);
  return "no matmul";
}

TEST(HoistSlices, OneTokenOfEachSequenceIsAllThatIsMultiplied) {
  const std::string slice = "%r = slice %y starts=[0,3,0] steps=[1,1,1] shape=[2,1,3]\nreturn %r\n}";
  EXPECT_EQ(rows_multiplied(rewritten(hoist_slices, layer + slice)), "2");
}

TEST(HoistSlices, TakingAKnownIndexIsASlice) {
  const std::string take = number("last", "i64[2,3]", "-1") +
                           "%r = gather %y, %last shape=[2,3] strides=[15,1] stride=3 limit=5\nreturn %r\n}";
  EXPECT_EQ(rows_multiplied(rewritten(hoist_slices, layer + take)), "2");
}

TEST(HoistSlices, StopsAtARowThatIsNeededWhole) {
  expect_no_rewrite(hoist_slices,
                    layer + "%r = slice %y starts=[0,0,1] steps=[1,1,1] shape=[2,5,1]\nreturn %r\n}");
}

TEST(HoistSlices, StopsAtAValueThatHasOtherUses) {
  expect_no_rewrite(hoist_slices,
                    layer + "%r = slice %y starts=[0,3,0] steps=[1,1,1] shape=[2,1,3]\nreturn %r, %y\n}");
}

TEST(HoistSlices, CutsAttentionsQueries) {
  const auto attention = [](const std::string& causal) {
    return "graph(%x: f32[5,4]) {\n%y = attention %x, %x, %x causal=" + causal +
           "\n%r = slice %y starts=[4,0] steps=[1,1] shape=[1,4]\nreturn %r\n}";
  };
  EXPECT_EQ(outline(rewritten(hoist_slices, attention("false"))), "slice attention");
  EXPECT_EQ(outline(rewritten(hoist_slices, attention("true"))), "slice attention");
}

}  // namespace
}  // namespace kiln
