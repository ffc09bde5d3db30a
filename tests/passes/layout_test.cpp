// The passes that arrange tensors and weights for the kernels.

#include "expect_rewrite.h"

namespace kiln {
namespace {

bool winograd_for_any_cpu(Graph& graph) { return use_winograd(graph, Targets()); }
bool packed_for_any_cpu(Graph& graph) { return pack_operands(graph, Targets()); }

using testing::HasSubstr;
using testing::Not;

std::string of_images(const std::string& body) {
  return R"(graph(%x: f32[n,3,4,2], %y: f32[n,3,4,2], %z: f32[n,2,3,4], %s: f32[]) {
    %a = transpose %x permutation=[0,3,1,2]
    %b = transpose %y permutation=[0,3,1,2]
    )" + body +
         "\nreturn %r\n}";
}

TEST(AssignLayouts, SinksATranspose) {
  for (const auto& [after, before] : std::vector<std::pair<std::string, std::string>>{
           {"add %a, %b", "add %x, %y"},
           {"cast %a to=f16", "cast %x to=f16"},
           {"concat %a, %b axis=1", "concat %x, %y axis=3"},
           {"pad %a, %s before=[0,1,2,3] after=[0,0,0,1]", "pad %x, %s before=[0,2,3,1] after=[0,0,1,0]"},
           {"slice %a starts=[0,1,0,3] steps=[1,1,2,-1] shape=[n,1,2,4]",
            "slice %x starts=[0,0,3,1] steps=[1,2,-1,1] shape=[n,2,4,1]"},
           {"reduce %a axes=[1,2]", "reduce %x axes=[1,3]"},
           {"softmax %a axes=[1]", "softmax %x axes=[3]"}})
    expect_rewrite(assign_layouts, of_images("%r = " + after),
                   of_images("%i = " + before + "\n%r = transpose %i permutation=[0,3,1,2]"));
}

TEST(AssignLayouts, WhatFollowsTwoThatCancelStaysChannelsLast) {
  const std::string padding = ", %s before=[0,1,1,0] after=[0,1,1,0]";
  expect_rewrite(assign_layouts, of_images(R"(
    %i = abs %a
    %back = transpose %i permutation=[0,2,3,1]
    %r = pad %back)" + padding),
                 of_images("%i = abs %x\n%r = pad %i" + padding));
}

TEST(AssignLayouts, ATieGoesToChannelsLast) {
  expect_rewrite(assign_layouts, of_images("%r = add %a, %z"), of_images(R"(
    %turned = transpose %z permutation=[0,2,3,1]
    %i = add %x, %turned
    %r = transpose %i permutation=[0,3,1,2])"));
}

TEST(AssignLayouts, UpsamplingRepeatsWholePixels) {
  expect_rewrite(assign_layouts, of_images(R"(
    %spaced = reshape %a shape=[n,2,3,1,4]
    %twice = broadcast %spaced shape=[n,2,3,2,4]
    %r = reshape %twice shape=[n,2,6,4])"),
                 of_images(R"(
    %spaced = reshape %x shape=[n,3,1,4,2]
    %twice = broadcast %spaced shape=[n,3,2,4,2]
    %i = reshape %twice shape=[n,6,4,2]
    %r = transpose %i permutation=[0,3,1,2])"));
}

TEST(AssignLayouts, AddsNoTransposes) {
  expect_no_rewrite(assign_layouts, of_images("%r = concat %a, %z, %z axis=1"));
  expect_no_rewrite(assign_layouts, R"(
    graph(%x: f32[2,3], %y: f32[3,2]) {
      %t = transpose %x permutation=[1,0]
      %r = add %t, %y
      return %r
    })");
}

std::string layer(const std::string& weights, const std::string& scale, const std::string& rest) {
  return "graph(%x: f32[2,2], %free: f32[2,2]) {\n%k = constant value=f32[2,2] " + weights +
         "\n%c = constant value=" + scale + "\n%cs = broadcast %c shape=[2,2]\n" + rest + "\n}";
}

const std::string scaled_product = "%p = matmul %x, %k\n%y = mul %p, %cs\nreturn %y";

TEST(FoldBatchNorms, ScalesTheWeights) {
  expect_rewrite(fold_batch_norms, layer("[1,1.0001,3,0.5]", "f32[1,2] [2,10]", scaled_product),
                 layer("[2,10.00100040435791,6,5]", "f32[1,2] [2,10]", "%y = matmul %x, %k\nreturn %y"));
}

TEST(FoldBatchNorms, LeavesOneBiasAfterAConvolution) {
  EXPECT_EQ(outline(rewritten(fold_batch_norms, R"(
    graph(%x: f32[n,5,2], %w: f32[2,2,3], %w_bias: f32[1,1,3], %w_scale: f32[1,1,3], %w_shift: f32[1,1,3]) {
      %bias = broadcast %w_bias shape=[n,4,3]
      %scale = broadcast %w_scale shape=[n,4,3]
      %shift = broadcast %w_shift shape=[n,4,3]
      %c = conv %x, %w size=[2] strides=[1] dilations=[1] pad_before=[0] pad_after=[0]
      %biased = add %c, %bias
      %scaled = mul %scale, %biased
      %y = add %scaled, %shift
      return %y
    })")),
            "conv broadcast add");
}

TEST(FoldBatchNorms, LeavesWhatWeightsCannotHold) {
  expect_no_rewrite(fold_batch_norms, layer("[1,2,3,4]", "f32[2,1] [2,10]", scaled_product));
  expect_no_rewrite(fold_batch_norms, layer("[0,2,3,4]", "f32[1,2] [inf,1]", scaled_product));
  for (const std::string& rest : {
           scaled_product + ", %p",
           std::string("%p = matmul %x, %free\n%y = mul %p, %cs\nreturn %y"),
           std::string(
               "%p = matmul %x, %k\n%h = cast %p to=f16\n%f = cast %h to=f32\n%y = mul %f, %cs\nreturn %y"),
       })
    expect_no_rewrite(fold_batch_norms, layer("[1,2,3,4]", "f32[1,2] [2,10]", rest));
}

TEST(FoldBatchNorms, LeavesExtremeNumbersAndExactSums) {
  expect_no_rewrite(fold_batch_norms, layer("[0.1,0.2,0.3,0.7]", "f32[1,2] [1e30,1]", scaled_product));
  expect_no_rewrite(fold_batch_norms, layer("[1e38,0.2,0.3,0.7]", "f32[1,2] [8,1]", scaled_product));
  expect_no_rewrite(fold_batch_norms, layer("[1e-30,0.2,0.3,0.7]", "f32[1,2] [1e-20,1]", scaled_product));
  expect_no_rewrite(fold_batch_norms, layer("[0.1,1,0.3,-1]", "f32[1,2] [3,0.1]", scaled_product));
}

std::string line_conv(const std::string& input, const std::string& filter, const std::string& attributes) {
  return "graph(%x: " + input + ", %f: " + filter +
         ") {\n%y = conv %x, %f size=[3] strides=[2] dilations=[1] " + attributes + "\nreturn %y\n}";
}

TEST(PadThinConvolutions, PadsTheInputOfThreeChannels) {
  expect_rewrite(pad_thin_convolutions, line_conv("f32[n,7,3]", "f32[3,3,8]", "pad_before=[1] pad_after=[2]"),
                 R"(
    graph(%x: f32[n,7,3], %f: f32[3,3,8]) {
      %zero = constant value=f32[] [0]
      %padded = pad %x, %zero before=[0,1,0] after=[0,2,0]
      %y = conv %padded, %f size=[3] strides=[2] dilations=[1] pad_before=[0] pad_after=[0]
      return %y
    })");
}

TEST(PadThinConvolutions, LeavesThickAndDepthwiseOnes) {
  const std::string padding = "pad_before=[1] pad_after=[1]";
  expect_no_rewrite(pad_thin_convolutions, line_conv("f32[n,7,64]", "f32[3,64,8]", padding));
  expect_no_rewrite(pad_thin_convolutions, line_conv("f32[n,7,8]", "f32[3,1,8]", padding + " groups=8"));
}

std::string conv_3x3(const std::string& dtype, int channels, const std::string& filter,
                     const std::string& steps = "strides=[1,1] dilations=[1,1]") {
  return fmt::format(R"(graph(%x: {0}[1,13,15,{1}], %{2}: {0}[3,3,{1},{1}]) {{
      %y = conv %x, %{2} size=[3,3] {3} pad_before=[1,0] pad_after=[1,2]
      return %y
    }})",
                     dtype, channels, filter, steps);
}

TEST(UseWinograd, ForAThickConvolution) {
  EXPECT_THAT(outline(rewritten(winograd_for_any_cpu, conv_3x3("f32", 64, "w"))),
              testing::AllOf(HasSubstr("winograd"), Not(HasSubstr("conv"))));
}

TEST(UseWinograd, TransformsAFilterThatChangesInItsPanels) {
  EXPECT_THAT(outline(rewritten(winograd_for_any_cpu, conv_3x3("f32", 40, "filter"))),
              HasSubstr("winograd_filter unpack"));
}

TEST(SplitLongSums, OfAProductAlongTheBatch) {
  const auto product = [](const std::string& depth) {
    return fmt::format(
        "graph(%x: f32[{0},16], %d: f32[{0},2]) {{\n%t = transpose %x permutation=[1,0]\n%y = matmul %t, "
        "%d\nreturn %y\n}}",
        depth);
  };
  EXPECT_EQ(outline(rewritten(split_long_sums, product("2100"))),
            "transpose transpose reshape transpose reshape matmul reduce reshape");
  expect_no_rewrite(split_long_sums, product("2048"));
  expect_no_rewrite(split_long_sums, product("2053"));
}

TEST(UseWinograd, NotWhereItIsWrongOrSlow) {
  expect_no_rewrite(winograd_for_any_cpu, conv_3x3("f32", 64, "w", "strides=[1,2] dilations=[1,1]"));
  expect_no_rewrite(winograd_for_any_cpu, conv_3x3("f32", 64, "w", "strides=[1,1] dilations=[2,1]"));
  expect_no_rewrite(winograd_for_any_cpu, conv_3x3("f64", 64, "w"));
  expect_no_rewrite(winograd_for_any_cpu, conv_3x3("f32", 2, "w"));
}

TEST(PackOperands, PacksAMatrixThatABatchSharesOnce) {
  const std::string head = "graph(%x: f32[n,2,3], %k: f32[1,3,20]) {\n";
  expect_rewrite(packed_for_any_cpu,
                 head + "%b = broadcast %k shape=[n,3,20]\n%y = matmul %x, %b\nreturn %y\n}", head + R"(
      %panels = pack %k batch_rank=1
      %b = broadcast %panels shape=[n,2,3,16]
      %plain = unpack %b batch_rank=1 columns=20
      %y = matmul %x, %plain
      return %y
    })");
}

TEST(PackOperands, PacksConstantsAtCompileTimeAndOnce) {
  const Module module = rewritten(packed_for_any_cpu, R"(
    graph(%x: f32[2,3], %y: f32[4,3], %w: f32[3,20]) {
      %a = matmul %x, %w
      %b = matmul %y, %w
      return %a, %b
    })");
  EXPECT_EQ(outline(module), "unpack matmul unpack matmul");
  const Values& products = module.entries[0].graph.outputs();
  EXPECT_EQ(products[0]->operand(1)->operand(0), products[1]->operand(1)->operand(0));
}

TEST(PackOperands, PacksEachGroupOfAFilterButNoDepthwiseOne) {
  const std::string padding = "pad_before=[0] pad_after=[0]";
  const Module module =
      rewritten(packed_for_any_cpu, line_conv("f32[n,7,4]", "f32[3,2,6]", padding + " groups=2"));
  EXPECT_EQ(to_string(module.entries[0].graph.outputs()[0]->operand(1)->operand(0)->type()), "f32[2,3,2,16]");
  expect_no_rewrite(packed_for_any_cpu, line_conv("f32[n,7,4]", "f32[3,1,4]", padding + " groups=4"));
}

TEST(PackOperands, TurnsABiasThatVariesByQuery) {
  const auto biased = [](const std::string& shape) {
    return "graph(%x: f32[3,4], %bias: f32" + shape +
           ") {\n%b = broadcast %bias shape=[3,3]\n%y = attention %x, %x, %x, %b\nreturn %y\n}";
  };
  EXPECT_EQ(outline(rewritten(packed_for_any_cpu, biased("[3,3]"))), "transpose transpose attention");
  expect_no_rewrite(packed_for_any_cpu, biased("[1,3]"));
}

const std::string pieces = "graph(%x: f32[2,n], %y: f32[2,3], %s: f32[]) {\n";

TEST(AssembleInPlace, ConcatFillsOneBuffer) {
  expect_rewrite(assemble_in_place, pieces + "%r = concat %x, %y axis=1\nreturn %r\n}", pieces + R"(
      %e = empty shape=[2,n+3]
      %left = update %e, %x shape=[2,n] strides=[n+3,1]
      %r = update %left, %y shape=[2,3] strides=[n+3,1] offset=n
      return %r
    })");
}

TEST(AssembleInPlace, ConcatsThatExtendOneAnotherShareABuffer) {
  const auto growing = [](const std::string& start) {
    return pieces + "%a = concat %x, %y axis=1\n%z = neg %a\n%r = concat " + start +
           ", %z axis=1\nreturn %r\n}";
  };
  for (const char* start : {"%x, %y", "%a"})
    EXPECT_EQ(outline(rewritten(assemble_in_place, growing(start))), "empty update update slice neg update");
  EXPECT_EQ(outline(rewritten(assemble_in_place, growing("%y, %x"))),
            "empty update update neg empty update update update");
}

TEST(AssembleInPlace, PadWritesOverItsScalar) {
  expect_rewrite(assemble_in_place, pieces + "%r = pad %y, %s before=[1,2] after=[0,1]\nreturn %r\n}",
                 pieces + R"(
      %one = reshape %s shape=[1,1]
      %all = broadcast %one shape=[3,6]
      %r = update %all, %y shape=[2,3] strides=[6,1] offset=8
      return %r
    })");
}

TEST(AssembleInPlace, LeavesOtherMoves) {
  expect_no_rewrite(assemble_in_place, pieces + "%r = transpose %x permutation=[1,0]\nreturn %r\n}");
}

}  // namespace
}  // namespace kiln
