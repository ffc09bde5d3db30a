#include "kiln/ir/data/half.h"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>

namespace kiln {
namespace {

TEST(Half, KnownValues) {
  EXPECT_EQ(Float16::round(1).bits, 0x3c00);
  EXPECT_EQ(Float16::round(-0.0).bits, 0x8000);
  EXPECT_EQ(Float16::round(0.1).bits, 0x2e66);
  EXPECT_EQ(Float16::round(0x1p-24).bits, 0x0001);
  EXPECT_EQ(Float16::round(65519).bits, 0x7bff);
  EXPECT_EQ(Float16::round(65520).bits, 0x7c00);
  EXPECT_EQ(Float16::round(-1e300).bits, 0xfc00);
  EXPECT_EQ(Float16::round(NAN).bits, 0x7e00);
  EXPECT_EQ(BFloat16::round(3.14159).bits, 0x4049);
  EXPECT_EQ(BFloat16::round(1e300).bits, 0x7f80);
  EXPECT_TRUE(std::isnan(Float16{0x7c01}.to_double()));
}

TEST(Half, BFloat16IsTheTopOfAFloat) {
  for (uint16_t bits = 0; bits <= 0x7f80; ++bits)
    ASSERT_EQ(BFloat16{bits}.to_double(), std::bit_cast<float>(bits << 16));
}

template <class H>
void expect_rounding_to_nearest_even(uint16_t largest) {
  for (uint16_t bits = 0; bits < largest; ++bits) {
    const double low = H{bits}.to_double(), high = H{static_cast<uint16_t>(bits + 1)}.to_double(),
                 middle = (low + high) / 2;
    ASSERT_EQ(H::round(low).bits, bits);
    ASSERT_EQ(H::round(std::nextafter(middle, low)).bits, bits);
    ASSERT_EQ(H::round(middle).bits, bits + bits % 2);
    ASSERT_EQ(H::round(std::nextafter(middle, high)).bits, bits + 1);
  }
}

TEST(Half, EveryGapRoundsToNearestEven) {
  expect_rounding_to_nearest_even<Float16>(0x7bff);
  expect_rounding_to_nearest_even<BFloat16>(0x7f7f);
}

}  // namespace
}  // namespace kiln
