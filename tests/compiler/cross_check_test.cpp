// Every comparison in these tests rests on relative_error.

#include "kiln/compiler/verify/cross_check.h"

#include <gtest/gtest.h>

#include <cmath>

namespace kiln {
namespace {

Array floats(const std::vector<double>& values) {
  return Array::of(DType::f64, {std::ssize(values)}, values);
}

TEST(RelativeError, IsAShareOfTheLargestFiniteValue) {
  EXPECT_EQ(relative_error(floats({-8, 1, HUGE_VAL, NAN}), floats({-8, 3, HUGE_VAL, -NAN})), 0.25);
  EXPECT_EQ(relative_error(floats({0}), floats({-0.0})), 0);
}

TEST(RelativeError, IsInfiniteForAnotherTypeOrAMisplacedNanOrInfinity) {
  for (const Array& actual : {floats({1, NAN}), floats({1, -HUGE_VAL}), floats({1, 2}),
                              floats({NAN, HUGE_VAL}), floats({1, HUGE_VAL}).reshaped({1, 2})})
    EXPECT_EQ(relative_error(floats({1, HUGE_VAL}), actual), HUGE_VAL);
}

TEST(RelativeError, SeesIntegersThatADoubleCannotTellApart) {
  const auto integer = [](int64_t value) { return Array::of<int64_t>(DType::i64, {}, {value}); };
  EXPECT_GT(relative_error(integer(INT64_MAX), integer(INT64_MAX - 1)), tolerance_for(DType::i64));
}

}  // namespace
}  // namespace kiln
