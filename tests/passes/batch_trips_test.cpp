#include "expect_rewrite.h"

namespace kiln {
namespace {

/// A loop whose trip `i` makes `%row` of `%own`, its row of the input.
std::string over_rows(std::string_view body, std::string_view attributes = "parallel=true") {
  return fmt::format(R"(graph(%x: f32[3,4], %m: f32[4,4]) {{
    %r = repeat %x, %x, %m count=3 index=i {} body=graph(%all: f32[3,4], %rows: f32[3,4], %matrix: f32[4,4]) {{
      %own = slice %rows starts=[i,0] steps=[1,1] shape=[1,4]
      {}
      %next = update %all, %row shape=[1,4] strides=[0,1] offset=4*i
      return %next
    }}
    return %r
  }})",
                     attributes, body);
}

TEST(BatchTrips, TheTripsShareOneProduct) {
  const std::string steps =
      outline(rewritten(batch_trips, over_rows("%product = matmul %own, %matrix\n%row = exp %product")));
  EXPECT_THAT(steps, testing::HasSubstr("matmul"));
  EXPECT_THAT(steps, testing::Not(testing::HasSubstr("repeat")));
}

TEST(BatchTrips, WhatHasASizeOfItsOwnInEachTripKeepsASmallLoop) {
  const std::string steps = outline(rewritten(batch_trips, over_rows(R"(
    %earlier = slice %rows starts=[0,0] steps=[1,1] shape=[i+1,4]
    %sum = reduce %earlier axes=[0]
    %row = matmul %sum, %matrix)")));
  EXPECT_THAT(steps, testing::ContainsRegex("repeat.* matmul"));
}

TEST(BatchTrips, LeavesALoopWithoutThePromise) {
  expect_no_rewrite(batch_trips, over_rows("%row = exp %own", ""));
}

TEST(BatchTrips, LeavesTripsThatReadWhatIsCarried) {
  expect_no_rewrite(batch_trips, over_rows("%row = reduce %all axes=[0]"));
}

}  // namespace
}  // namespace kiln
