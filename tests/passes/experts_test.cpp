#include "expect_rewrite.h"
#include "kiln/passes/experts/passes.h"

namespace kiln {
namespace {

/// Each of five rows is multiplied by one of three matrices.
std::string mixture(std::string_view table) {
  return fmt::format(R"(graph(%x: f32[5,1,4], %choices: i64[5,1,1], %{0}: f32[3,4,6]) {{
    %indices = broadcast %choices shape=[5,4,6]
    %chosen = gather %{0}, %indices shape=[5,4,6] strides=[0,6,1] stride=24 limit=3
    %r = matmul %x, %chosen
    return %r
  }})",
                     table);
}

TEST(RouteExperts, EachChosenExpertGetsATrip) {
  const std::string steps = outline(rewritten(route_experts, mixture("w")));
  EXPECT_THAT(steps, testing::HasSubstr("repeat"));
  EXPECT_THAT(steps, testing::Not(testing::HasSubstr("matmul")));
}

TEST(RouteExperts, LeavesMatricesThatAreNoWeights) { expect_no_rewrite(route_experts, mixture("table")); }

}  // namespace
}  // namespace kiln
