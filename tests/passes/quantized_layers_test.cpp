// The passes around the products of a quantised model.
#include "expect_rewrite.h"
#include "kiln/passes/precision/passes.h"

namespace kiln {
namespace {

using testing::HasSubstr;
using testing::Not;

/// `%bytes` dequantized, then `middle`, which makes `%b` from `%a`, then quantized with `output_scale`.
std::string between_scales(const std::string& middle, const std::string& output_scale,
                           const std::string& widening = "%wide = widen %bytes") {
  const auto filled = [](const char* name, const char* dtype, const std::string& value) {
    return number(name, fmt::format("{}[1,4,4,8]", dtype), value);
  };
  return "graph(%bytes: u8[1,4,4,8]) {" + filled("zero", "i32", "3") + filled("scale", "f32", "0.0371") +
         filled("next_scale", "f32", output_scale) + filled("next_zero", "f32", "3") + widening + R"(
    %centred = sub %wide, %zero
    %whole = cast %centred to=f32
    %a = mul %whole, %scale
    )" + middle +
         R"(
    %steps = div %b, %next_scale
    %rounded = round %steps
    %shifted = add %rounded, %next_zero
    %y = cast %shifted to=u8
    return %y
  })";
}

const std::string copy = "%b = reshape %a shape=[1,4,4,8]";

TEST(KeepBytesNarrow, DropsAQuantisationThatUndoesItsInverse) {
  EXPECT_EQ(outline(rewritten(keep_bytes_narrow, between_scales(copy, "0.0371"))), "reshape");
}

TEST(KeepBytesNarrow, KeepsOneToAnotherScale) {
  expect_no_rewrite(keep_bytes_narrow, between_scales(copy, "0.04"));
}

TEST(KeepBytesNarrow, JoinsBytesInsteadOfFloats) {
  const std::string halves = R"(
    %first = slice %a starts=[0,0,0,0] steps=[1,1,1,1] shape=[1,4,4,4]
    %second = slice %a starts=[0,0,0,4] steps=[1,1,1,1] shape=[1,4,4,4]
    %changed = abs %second
    %b = concat %changed, %first axis=3)";
  EXPECT_THAT(outline(rewritten(keep_bytes_narrow, between_scales(halves, "0.0371"))),
              testing::EndsWith("concat"));
}

TEST(FoldOutputScales, DividesTheScalesOfASum) {
  const std::string sum = number("bias", "f32[1,4,4,8]", "0.7") + "%b = add %a, %bias";
  EXPECT_THAT(outline(rewritten(fold_output_scales, between_scales(sum, "0.0413"))), Not(HasSubstr("div")));
}

TEST(FoldOutputScales, LeavesAFunctionThatDoesNotScale) {
  expect_no_rewrite(fold_output_scales, between_scales("%b = tanh %a", "0.0413"));
}

TEST(TabulateBytes, ReplacesAFunctionBetweenTwoScales) {
  const std::string silu = "%gate = sigmoid %a\n%b = mul %a, %gate";
  const std::string narrow = "%wide = cast %bytes to=i32";
  EXPECT_EQ(outline(rewritten(tabulate_bytes, between_scales(silu, "0.0413", narrow))), "tabulated");
}

TEST(TabulateBytes, LeavesAChangeOfScale) {
  expect_no_rewrite(tabulate_bytes, between_scales("%b = abs %a", "0.0413", "%wide = cast %bytes to=i32"));
}

/// The range of `%y`, with zero in it.
std::string range_after(const std::string& maker) {
  return "graph(%x: f32[40]) {\n" + maker + R"(
    %zero = constant value=f32[1] [0]
    %least = reduce %y reduction=min axes=[0]
    %largest = reduce %y reduction=max axes=[0]
    %low = min %least, %zero
    %high = max %largest, %zero
    %range = sub %high, %low
    return %range
  })";
}

TEST(TrackRanges, NeedsNoPassOverWhatAKernelMakes) {
  EXPECT_THAT(outline(rewritten(track_ranges, range_after("%y = sin %x"))), Not(HasSubstr("reduce")));
}

TEST(TrackRanges, DoesNotCopyAnInput) {
  expect_no_rewrite(track_ranges, range_after("%y = reshape %x shape=[40]"));
}

}  // namespace
}  // namespace kiln
