#include "expect_rewrite.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/passes/precision/passes.h"

namespace kiln {
namespace {

/// `(bytes - zero) * scale` for each operand, and their product. `%scale` has the shape of the second.
std::string dequantized_product(const std::string& scale, int zero = 3, int depth = 8) {
  const std::string rows = fmt::format("[5,{}]", depth), columns = fmt::format("[{},8]", depth);
  return fmt::format("graph(%x: u8{}, %y: i8{}) {{", rows, columns) +
         number("zero", "i32" + rows, std::to_string(zero)) + number("half", "f32" + rows, "0.5") + scale +
         R"(
    %wide_x = widen %x
    %centred = sub %wide_x, %zero
    %float_x = cast %centred to=f32
    %a = mul %float_x, %half
    %wide_y = widen %y
    %float_y = cast %wide_y to=f32
    %b = mul %float_y, %scale
    %r = matmul %a, %b
    return %r
  })";
}

std::string scales_along(std::string_view shape) {
  return fmt::format(
      "%scales = constant value=f32{} [1, 2, 3, 4, 5, 6, 7, 8]\n%scale = broadcast %scales shape=[8,8]",
      shape);
}

/// The element type in which the pass leaves the product.
DType product_type(const std::string& text) {
  const Module module = rewritten(use_integer_products, text);
  const auto& nodes = module.entries[0].graph.nodes();
  return (*std::ranges::find_if(nodes, [](const Node* node) { return node->as<Matmul>(); }))
      ->result()
      ->dtype();
}

TEST(UseIntegerProducts, MultipliesTheBytesWhereTheScalesAreTheSameAlongTheDepth) {
  EXPECT_EQ(product_type(dequantized_product(number("scale", "f32[8,8]", "0.25"))), DType::i32);
  EXPECT_EQ(product_type(dequantized_product(scales_along("[1,8]"))), DType::i32);
  EXPECT_EQ(product_type(dequantized_product(number("scale", "f32[7,8]", "0.25"), 3, 7)), DType::i32);
}

TEST(UseIntegerProducts, KeepsFloatsWhereAScaleVariesAlongTheDepth) {
  EXPECT_EQ(product_type(dequantized_product(scales_along("[8,1]"))), DType::f32);
}

TEST(UseIntegerProducts, KeepsFloatsForAZeroPointThatIsNoByte) {
  EXPECT_EQ(product_type(dequantized_product(scales_along("[1,8]"), 256)), DType::f32);
}

TEST(UseIntegerProducts, KeepsFloatsWhereTheSumCouldOverflow) {
  EXPECT_EQ(product_type(dequantized_product(number("scale", "f32[33028,8]", "0.25"), 3, 33028)), DType::f32);
}

TEST(UseIntegerProducts, AWidenThatNoProductReadsBecomesACast) {
  expect_rewrite(use_integer_products, "graph(%x: u8[4]) {\n%y = widen %x\nreturn %y\n}",
                 "graph(%x: u8[4]) {\n%y = cast %x to=i32\nreturn %y\n}");
}

TEST(UseIntegerProducts, LeavesProductsOfFloatsAndOfBytesThatAreReady) {
  expect_no_rewrite(use_integer_products, "graph(%x: f32[4,4]) {\n%y = matmul %x, %x\nreturn %y\n}");
  expect_no_rewrite(use_integer_products, R"(graph(%x: u8[5,8], %y: i8[8,3]) {
    %a = widen %x
    %b = widen %y
    %r = matmul %a, %b
    return %r
  })");
}

/// `%numbers` is 3 rows of 64, from blocks of 32.
std::string with_blocks(std::string_view inputs, std::string_view nodes) {
  return fmt::format("graph({}, %w: q8_0[3,2]) {{\n%numbers = dequantize %w\n{}\nreturn %r\n}}", inputs,
                     nodes);
}

TEST(KeepBlocksPacked, AProductAlongTheBlocksReadsTheirPanels) {
  const std::string linear = "%t = transpose %numbers permutation=[1,0]\n%r = matmul %x, %t";
  EXPECT_EQ(outline(rewritten(keep_blocks_packed, with_blocks("%x: f32[n,64]", linear))), "unpack matmul");
}

TEST(KeepBlocksPacked, BlocksInTheFirstOperandChangeSides) {
  EXPECT_EQ(outline(rewritten(keep_blocks_packed, with_blocks("%x: f32[64,5]", "%r = matmul %numbers, %x"))),
            "transpose unpack matmul transpose");
}

TEST(KeepBlocksPacked, ALookupDecodesOnlyItsRows) {
  const std::string lookup =
      "%all = broadcast %rows shape=[5,64]\n%r = gather %numbers, %all shape=[5,64] strides=[0,1] stride=64 "
      "limit=3";
  EXPECT_EQ(outline(rewritten(keep_blocks_packed, with_blocks("%rows: i64[5,1]", lookup))),
            "broadcast gather dequantize");
}

TEST(KeepBlocksPacked, LeavesAProductThatTakesPartOfABlock) {
  expect_no_rewrite(
      keep_blocks_packed,
      with_blocks("%x: f32[5,48]", R"(%part = slice %numbers starts=[0,0] steps=[1,1] shape=[3,48]
    %t = transpose %part permutation=[1,0]
    %r = matmul %x, %t)"));
}

TEST(KeepBlocksPacked, LeavesWhatAContractionOrAnExpressionDecodesByItself) {
  expect_no_rewrite(keep_blocks_packed, with_blocks("%x: f32[5,3]", "%r = matmul %x, %numbers"));
  expect_no_rewrite(keep_blocks_packed, with_blocks("%x: f32[3,64]", "%r = add %x, %numbers"));
}

TEST(KeepBlocksPacked, LeavesALookupOfSingleNumbers) {
  expect_no_rewrite(
      keep_blocks_packed,
      with_blocks("%at: i64[5]", "%r = gather %numbers, %at shape=[5] strides=[0] stride=1 limit=192"));
}

}  // namespace
}  // namespace kiln
