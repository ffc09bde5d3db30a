// Products of bytes and of bf16, on every image that this machine can run.
#include <random>

#include "kiln/os/cpu_features.h"
#include "linked.h"

namespace kiln {
namespace {

Array whole_numbers(DType dtype, const Ints& shape, int least, int most) {
  std::mt19937 random(shape.front());
  std::vector<double> values(product(shape));
  for (double& value : values) value = std::uniform_int_distribution(least, most)(random);
  return Array::of(dtype, shape, values);
}

std::string widened_product(DType input, DType weights) {
  return fmt::format(R"(graph(%x: {}[n,64], %w: {}[64,37]) {{
      %a = widen %x
      %b = widen %w
      %y = matmul %a, %b
      return %y
    }})",
                     input, weights);
}

TEST(DotProducts, TheirImagesAreTestedWhereverTheCpuHasThem) {
  const std::vector<const Cpu*> levels = host_levels();
  EXPECT_EQ(std::ranges::count(levels, "x86-64-v3-vnni", &Cpu::name), host_has_feature("avxvnni"));
  EXPECT_EQ(std::ranges::count(levels, "x86-64-v4-vnni", &Cpu::name), host_has_feature("avx512vnni"));
  EXPECT_EQ(std::ranges::count(levels, "x86-64-v4-dot", &Cpu::name), host_has_feature("avx512bf16"));
}

TEST(DotProducts, OfBytesAreExact) {
  const std::string text = widened_product(DType::u8, DType::i8);
  expect_exact(text,
               {whole_numbers(DType::u8, {13, 64}, 0, 255), whole_numbers(DType::i8, {64, 37}, -128, 127)});
  // Pairs of these saturate 16 bits.
  expect_exact(text,
               {whole_numbers(DType::u8, {1, 64}, 255, 255), whole_numbers(DType::i8, {64, 37}, -128, -128)});
}

TEST(DotProducts, OfSmallWholeBf16AreExact) {
  expect_exact(widened_product(DType::bf16, DType::bf16), {whole_numbers(DType::bf16, {13, 64}, 1, 200),
                                                           whole_numbers(DType::bf16, {64, 37}, -200, 200)});
}

}  // namespace
}  // namespace kiln
