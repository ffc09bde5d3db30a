#include <fmt/ranges.h>

#include "expect_rewrite.h"
#include "kiln/ir/analysis/kernel_body.h"
#include "kiln/ir/primitives/elementwise.h"
#include "kiln/ir/primitives/fused.h"

namespace kiln {
namespace {

using testing::ElementsAre;

/// What each kernel computes: its anchor and pointwise nodes, or "copy".
std::vector<std::string> kernels_of(const Module& module) {
  std::vector<std::string> kernels;
  for (const Node* node : module.entries[0].graph.nodes()) {
    if (!node->as<Fused>()) continue;
    std::vector<std::string_view> names;
    for (const Node* inner : node->as<Fused>()->body->nodes())
      if (is_anchor(inner->op()) || is_pointwise(inner->op())) names.push_back(inner->op().name());
    kernels.push_back(names.empty() ? "copy" : fmt::format("{}", fmt::join(names, " ")));
  }
  return kernels;
}

std::vector<std::string> fused(const std::string& text) { return kernels_of(rewritten(fuse, text)); }

TEST(Fuse, ViewsAndPointwiseNodesMakeOneKernel) {
  EXPECT_THAT(fused(R"(
    graph(%x: f32[n,4], %y: f32[1,n], %i: i64[2,n]) {
      %e = exp %x
      %t = transpose %e permutation=[1,0]
      %s = slice %t starts=[3,0] steps=[-2,1] shape=[2,n]
      %b = broadcast %y shape=[2,n]
      %g = gather %x, %i shape=[2,n] strides=[0,4] stride=1 limit=4
      %sum = add %s, %b
      %r = mul %sum, %g
      return %r
    })"),
              ElementsAre("exp add mul"));
}

TEST(Fuse, AReshapeNeedsNoKernel) {
  expect_no_rewrite(fuse, "graph(%x: f32[n,4]) {\n%r = reshape %x shape=[4*n]\nreturn %r\n}");
}

TEST(Fuse, StoresWhatNoIndexMapReaches) {
  EXPECT_THAT(fused(R"(
    graph(%x: f32[2,3], %y: f32[6]) {
      %t = transpose %x permutation=[1,0]
      %r = reshape %t shape=[6]
      %sum = add %r, %y
      return %sum
    })"),
              ElementsAre("copy", "add"));
}

TEST(Fuse, ComputesSharedWorkOnce) {
  EXPECT_THAT(fused("graph(%x: f32[n]) {\n%e = exp %x\n%a = neg %e\n%b = sqrt %e\nreturn %a, %b\n}"),
              ElementsAre("exp", "neg", "sqrt"));
  EXPECT_THAT(fused("graph(%x: f32[n]) {\n%e = exp %x\n%a = neg %e\n%b = mul %a, %e\nreturn %b\n}"),
              ElementsAre("exp neg mul"));
}

TEST(Fuse, ComputesNothingOnceForEachCopy) {
  EXPECT_THAT(fused(R"(
    graph(%x: f32[1,4], %y: f32[n,4]) {
      %e = exp %x
      %b = broadcast %e shape=[n,4]
      %sum = add %b, %y
      return %sum
    })"),
              ElementsAre("exp", "add"));
}

TEST(Fuse, ARowKernelTakesAPrologueAndAnEpilogue) {
  EXPECT_THAT(fused(R"(
    graph(%x: f32[n,4], %y: f32[n,4]) {
      %sum = add %x, %y
      %norm = normalize %sum axes=[1] epsilon=0.1
      %r = mul %norm, %y
      return %r
    })"),
              ElementsAre("add normalize mul"));
}

TEST(Fuse, AKernelHasOneAnchor) {
  EXPECT_THAT(fused(R"(
    graph(%x: f32[n,4]) {
      %a = softmax %x axes=[0]
      %b = softmax %x axes=[1]
      %sum = add %a, %b
      return %sum
    })"),
              testing::UnorderedElementsAre("softmax", "softmax add"));
}

TEST(Fuse, AnEpilogueEndsAtAValueThatIsNeededOutside) {
  EXPECT_THAT(
      fused("graph(%x: f32[n,4]) {\n%s = reduce %x axes=[1]\n%a = neg %s\n%b = exp %a\nreturn %a, %b\n}"),
      ElementsAre("reduce neg", "exp"));
}

TEST(Fuse, CutsAVeryLongChain) {
  std::string text = "graph(%v0: f32[n]) {\n";
  for (int i = 0; i < 1000; ++i) text += fmt::format("%v{} = tanh %v{}\n", i + 1, i);
  EXPECT_THAT(fused(text + "return %v1000\n}"),
              testing::SizeIs(testing::AllOf(testing::Gt(1), testing::Lt(20))));
}

TEST(Fuse, AnUpdateDoesNotReadItsOwnDestination) {
  EXPECT_THAT(fused(R"(
    graph(%x: f32[9,4]) {
      %row = slice %x starts=[1,0] steps=[1,1] shape=[1,4]
      %e = exp %row
      %y = update %x, %e shape=[1,4] strides=[0,1] offset=8
      return %y
    })"),
              ElementsAre("exp", "copy"));
}

TEST(InlineKernels, TakesBodiesOfAnyForm) {
  const std::string plain = "graph(%x: f32[n]) {\n%e = exp %x\n%y = add %e, %x\nreturn %y, %e\n}";
  expect_rewrite(inline_kernels, R"(
    graph(%x: f32[n]) {
      %e, %same = fused %x body=graph(%a: f32[n]) {
        %inner = fused %a body=graph(%b: f32[n]) {
          %r = exp %b
          return %r
        }
        return %inner, %a
      }
      %y, %passed = fused %e, %same body=graph(%a: f32[n], %b: f32[n]) {
        %r = add %a, %b
        return %r, %a
      }
      return %y, %passed
    })",
                 plain);
  expect_no_rewrite(inline_kernels, plain);
}

TEST(Pipeline, ALayerWithItsTransposesIsOneKernel) {
  EXPECT_THAT(kernels_of(optimized(R"(
    graph(%x: f32[8,n], %w: f32[8,32], %w_bias: f32[1,32]) {
      %rows = transpose %x permutation=[1,0]
      %product = matmul %rows, %w
      %bias = broadcast %w_bias shape=[n,32]
      %sum = add %product, %bias
      %gate = sigmoid %sum
      %gated = mul %sum, %gate
      %heads = reshape %gated shape=[n,2,16]
      return %heads
    })")),
              ElementsAre("matmul add sigmoid mul"));
}

TEST(Pipeline, AContractionRereadsNoComputedOperand) {
  EXPECT_THAT(kernels_of(optimized(
                  "graph(%x: f32[n,8], %w: f32[8,32]) {\n%e = exp %x\n%y = matmul %e, %w\nreturn %y\n}")),
              ElementsAre("exp", "matmul"));
}

TEST(Pipeline, ProducersWriteStraightIntoAConcat) {
  EXPECT_THAT(kernels_of(optimized(R"(
    graph(%x: f32[n,8], %w: f32[8,32]) {
      %a = matmul %x, %w
      %b = exp %x
      %y = concat %a, %b axis=1
      return %y
    })")),
              ElementsAre("matmul", "exp"));
}

TEST(Pipeline, TransposesBetweenWindowsCancel) {
  EXPECT_THAT(kernels_of(optimized(R"(
    graph(%x: f32[1,9,8], %w: f32[2,8,16]) {
      %c = conv %x, %w size=[2] strides=[1] dilations=[1] pad_before=[0] pad_after=[0]
      %first = transpose %c permutation=[0,2,1]
      %active = tanh %first
      %last = transpose %active permutation=[0,2,1]
      %y = pool %last size=[2] strides=[2] dilations=[1] pad_before=[0] pad_after=[0]
      return %y
    })")),
              ElementsAre("conv tanh", "pool"));
}

TEST(Pipeline, AttentionReadsItsHeadsInPlace) {
  EXPECT_THAT(kernels_of(optimized(R"(
    graph(%x: f32[n,8]) {
      %split = reshape %x shape=[n,2,4]
      %heads = transpose %split permutation=[1,0,2]
      %keys = transpose %split permutation=[1,2,0]
      %scores = matmul %heads, %keys
      %p = softmax %scores axes=[2]
      %mixed = matmul %p, %heads
      %back = transpose %mixed permutation=[1,0,2]
      %y = reshape %back shape=[n,8]
      return %y
    })")),
              ElementsAre("attention"));
}

TEST(Pipeline, KeepsANarrowingCast) {
  EXPECT_THAT(
      kernels_of(optimized("graph(%x: f32[n]) {\n%h = cast %x to=bf16\n%y = cast %h to=f32\nreturn %y\n}")),
      ElementsAre("cast cast"));
}

}  // namespace
}  // namespace kiln
