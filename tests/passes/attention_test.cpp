#include "expect_rewrite.h"
#include "kiln/ir/text.h"
#include "kiln/passes/attention/passes.h"

namespace kiln {
namespace {

/// Attention with a bias that is 0 where `condition` defines `%seen`, and `hiding` elsewhere.
std::string masked(std::string_view condition, std::string_view hiding = "-inf") {
  return fmt::format(R"(graph(%q: f32[6,4], %k: f32[6,4]) {{
    %query = iota shape=[6,6] strides=[1,0]
    %key = iota shape=[6,6] strides=[0,1]
    {} {} {}
    %bias = select %seen, %zero, %hiding
    %r = attention %q, %k, %k, %bias
    return %r
  }})",
                     number("zero", "f32[6,6]", "0"), number("hiding", "f32[6,6]", hiding), condition);
}

std::string plain(std::string_view attributes) {
  return fmt::format("graph(%q: f32[6,4], %k: f32[6,4]) {{\n%r = attention %q, %k, %k {}\nreturn %r\n}}",
                     attributes);
}

TEST(RecognizeMasks, ATriangleIsCausality) {
  expect_rewrite(recognize_masks, masked("%seen = less_equal %key, %query"), plain("causal=true"));
  expect_rewrite(recognize_masks, masked("%seen = less_equal %key, %query", "-3e38"), plain("causal=true"));
}

TEST(RecognizeMasks, ABandIsAWindow) {
  expect_rewrite(recognize_masks, masked(R"(%reach = iota shape=[6,6] strides=[0,1] offset=3
                   %is_recent = less %query, %reach
                   %is_past = less_equal %key, %query
                   %seen = and %is_past, %is_recent)"),
                 plain("causal=true window=3"));
}

TEST(RecognizeMasks, LeavesANumberThatDoesNotHide) {
  expect_no_rewrite(recognize_masks, masked("%seen = less_equal %key, %query", "-10"));
  // The first query sees no key, so it takes the mean of all.
  expect_no_rewrite(recognize_masks, masked("%seen = less %key, %query", "-3e38"));
}

TEST(RecognizeMasks, LeavesAMaskOfThePast) {
  expect_no_rewrite(recognize_masks, masked("%seen = less_equal %query, %key"));
}

TEST(GroupHeads, ALoneQueryGetsOnlyTheKeysInItsWindow) {
  expect_rewrite(group_heads, R"(
    graph(%q: f32[1,4], %k: f32[9,4]) {
      %r = attention %q, %k, %k causal=true diagonal=7 window=3
      return %r
    })",
                 R"(
    graph(%q: f32[1,4], %k: f32[9,4]) {
      %seen = slice %k starts=[5,0] steps=[1,1] shape=[3,4]
      %r = attention %q, %seen, %seen
      return %r
    })");
}

TEST(GroupHeads, HeadsThatShareKeysBecomeQueries) {
  const Module module = rewritten(group_heads, R"(
    graph(%q: f32[12,1,8], %k: f32[4,1,n,8]) {
      %repeated = broadcast %k shape=[4,3,n,8]
      %keys = reshape %repeated shape=[12,n,8]
      %r = attention %q, %keys, %keys
      return %r
    })");
  EXPECT_THAT(to_text(module), testing::ContainsRegex(R"(f32\[4,1,3,8\] = attention)"));
}

TEST(GroupHeads, LeavesHeadsWithKeysOfTheirOwn) {
  expect_no_rewrite(group_heads,
                    "graph(%q: f32[4,1,8], %k: f32[4,n,8]) {\n%r = attention %q, %k, %k\nreturn %r\n}");
}

std::string over_cache(std::string_view type) {
  return fmt::format(R"(graph(%q: f32[1,4], %cache: {}[9,4]) {{
    %wide = cast %cache to=f32
    %k = slice %wide starts=[2,0] steps=[1,1] shape=[5,4]
    %r = attention %q, %k, %k
    return %r
  }})",
                     type);
}

TEST(KeepKeysNarrow, HalvesAreWidenedLast) {
  const Module module = rewritten(keep_keys_narrow, over_cache("f16"));
  EXPECT_THAT(outline(module), testing::StartsWith("view cast"));
}

TEST(KeepKeysNarrow, LeavesOtherTypes) { expect_no_rewrite(keep_keys_narrow, over_cache("i32")); }

}  // namespace
}  // namespace kiln
