#include "expect_rewrite.h"
#include "kiln/passes/attention/passes.h"

namespace kiln {
namespace {

/// `text` with one passage of it changed.
std::string but(std::string text, const std::string& passage, const std::string& replacement) {
  return text.replace(text.find(passage), passage.size(), replacement);
}

const std::string layer_norm = "graph(%x: f32[n,4]) {" + number("count", "f32[n,1]", "4") +
                               number("epsilon", "f32[n,1]", "0.125") + number("one", "f32[n,1]", "1") + R"(
    %sum = reduce %x axes=[1]
    %mean = div %sum, %count
    %means = broadcast %mean shape=[n,4]
    %d = sub %x, %means
    %squares = mul %d, %d
    %total = reduce %squares axes=[1]
    %variance = div %total, %count
    %shifted = add %variance, %epsilon
    %root = sqrt %shifted
    %roots = broadcast %root shape=[n,4]
    %y = div %d, %roots
    return %y
  })";
const std::string normalize = "graph(%x: f32[n,4]) {\n%y = normalize %x axes=[1] epsilon=0.125\nreturn %y\n}";

const std::string softmax = R"(graph(%x: f32[n,4]) {
    %largest = reduce %x reduction=max axes=[1]
    %tops = broadcast %largest shape=[n,4]
    %d = sub %x, %tops
    %e = exp %d
    %sum = reduce %e axes=[1]
    %sums = broadcast %sum shape=[n,4]
    %y = div %e, %sums
    return %y
  })";

TEST(RecognizeSoftmax, PlainAndLogarithmic) {
  const std::string whole = "graph(%x: f32[n,4]) {\n%y = softmax %x axes=[1]\nreturn %y\n}";
  expect_rewrite(recognize_softmax, softmax, whole);
  expect_rewrite(
      recognize_softmax,
      but(but(softmax, "%sums = broadcast %sum", "%l = log %sum\n%sums = broadcast %l"), "div %e", "sub %d"),
      but(whole, "axes=[1]", "axes=[1] log=true"));
}

TEST(RecognizeSoftmax, LeavesNearMisses) {
  expect_no_rewrite(recognize_softmax, but(softmax, "reduction=max", "reduction=min"));
  expect_no_rewrite(recognize_softmax, but(softmax, "reduce %e axes=[1]", "reduce %e axes=[0]"));
  expect_no_rewrite(recognize_softmax, but(softmax, "reduce %e", "reduce %d"));
  expect_no_rewrite(recognize_softmax, but(softmax, "exp %d", "exp %x"));
}

TEST(RecognizeNorms, LayerNorm) { expect_rewrite(recognize_norms, layer_norm, normalize); }

TEST(RecognizeNorms, RmsNormThatMultipliesByAReciprocal) {
  const std::string uncentred = but(layer_norm, "mul %d, %d", "mul %x, %x");
  expect_rewrite(
      recognize_norms,
      but(but(uncentred, "%roots = broadcast %root", "%r = div %one, %root\n%roots = broadcast %r"),
          "div %d, %roots", "mul %roots, %x"),
      but(normalize, "0.125", "0.125 centred=false"));
}

TEST(RecognizeNorms, AnotherCentreStaysOutside) {
  EXPECT_EQ(outline(rewritten(recognize_norms, but(layer_norm, "reduce %x", "reduce %x reduction=max"))),
            "broadcast reduce div broadcast sub normalize");
}

TEST(RecognizeNorms, LeavesNearMisses) {
  expect_no_rewrite(recognize_norms, but(layer_norm, "[1,1] [4]", "[1,1] [3]"));
  expect_no_rewrite(recognize_norms, but(layer_norm, "mul %d, %d", "mul %d, %x"));
  expect_no_rewrite(recognize_norms, but(layer_norm, "div %d, %roots", "div %x, %roots"));
  expect_no_rewrite(recognize_norms, but(layer_norm, "reduce %squares", "reduce %squares reduction=max"));
}

TEST(RecognizeNorms, KeepsANarrowingCast) {
  expect_no_rewrite(recognize_norms, but(layer_norm, "%root = sqrt %shifted",
                                         "%h = cast %shifted to=f16\n%f = cast %h to=f32\n%root = sqrt %f"));
}

const std::string gelu = "graph(%x: f32[n], %z: f32[n]) {" + number("scale", "f32[n]", "0.70710678") +
                         number("one", "f32[n]", "1") + number("half", "f32[n]", "0.5") + R"(
    %scaled = mul %x, %scale
    %erf = erf %scaled
    %cdf = add %erf, %one
    %inner = mul %x, %cdf
    %y = mul %inner, %half
    return %y
  })";

TEST(RecognizeGelu, InAnyOrderOfFactors) {
  const std::string whole = "graph(%x: f32[n], %z: f32[n]) {\n%y = gelu %x\nreturn %y\n}";
  expect_rewrite(recognize_gelu, gelu, whole);
  expect_rewrite(recognize_gelu, but(but(gelu, "%x, %cdf", "%half, %x"), "%inner, %half", "%cdf, %inner"),
                 whole);
}

TEST(RecognizeGelu, LeavesNearMisses) {
  expect_no_rewrite(recognize_gelu, but(gelu, "0.70710678", "0.707"));
  expect_no_rewrite(recognize_gelu, but(gelu, "[0.5]", "[0.4]"));
  expect_no_rewrite(recognize_gelu, but(gelu, "%x, %cdf", "%z, %cdf"));
  expect_no_rewrite(recognize_gelu, but(gelu, "erf %scaled", "tanh %scaled"));
}

const std::string attention_inputs =
    "graph(%q: f32[2,n,4], %k: f32[2,4,n], %v: f32[2,n,3], %bias: f32[2,n,n]) {";
const std::string written_out =
    attention_inputs + number("scale", "f32[2,n,n]", "0.5") + number("zero", "f32[2,n,n]", "0") + R"(
    %products = matmul %q, %k
    %scaled = mul %products, %scale
    %scores = add %scaled, %bias
    %p = softmax %scores axes=[2]
    %y = matmul %p, %v
    return %y
  })";
const std::string attention = attention_inputs + R"(
    %keys = transpose %k permutation=[0,2,1]
    %y = attention %q, %keys, %v, %bias scale=0.5
    return %y
  })";

TEST(RecognizeAttention, WithScaleAndBias) { expect_rewrite(recognize_attention, written_out, attention); }

TEST(RecognizeAttention, DropsABiasOfZero) {
  expect_rewrite(recognize_attention, but(written_out, "%scaled, %bias", "%zero, %scaled"),
                 but(attention, "%v, %bias", "%v"));
}

TEST(RecognizeAttention, TakesTheScaleOffTheQueries) {
  const std::string scaling = number("two", "f32[2,n,4]", "2") + "%q2 = mul %q, %two\n%products = matmul %q2";
  expect_rewrite(recognize_attention, but(written_out, "%products = matmul %q", scaling),
                 but(attention, "0.5", "1"));
}

TEST(RecognizeAttention, LeavesAnExtremeScaleWhereItStands) {
  const std::string scaling =
      number("tiny", "f32[2,n,4]", "1e-30") + "%q2 = mul %q, %tiny\n%products = matmul %q2";
  EXPECT_EQ(outline(rewritten(recognize_attention, but(written_out, "%products = matmul %q", scaling))),
            "broadcast mul transpose attention");
}

TEST(RecognizeAttention, KeepsTwoBiasesInTheirOrder) {
  expect_rewrite(
      recognize_attention,
      but(written_out, "%p = softmax %scores", "%twice = add %scale, %scores\n%p = softmax %twice"),
      but(but(attention, "%bias scale", "%bias, %scale scale"),
          "%keys =", number("scale", "f32[2,n,n]", "0.5") + "%keys ="));
}

TEST(RecognizeAttention, WithHalfProductsAroundAnF32Softmax) {
  EXPECT_EQ(outline(rewritten(recognize_attention, R"(
    graph(%q: f16[n,4], %k: f16[4,n], %v: f16[n,3], %bias: f32[n,n]) {
      %half = constant value=f32[1,1] [0.5]
      %halves = broadcast %half shape=[n,4]
      %wide_q = cast %q to=f32
      %scaled = mul %wide_q, %halves
      %narrow_q = cast %scaled to=f16
      %products = matmul %narrow_q, %k
      %wide = cast %products to=f32
      %scores = add %wide, %bias
      %p = softmax %scores axes=[1]
      %narrow = cast %p to=f16
      %y = matmul %narrow, %v
      return %y
    })")),
            "transpose attention");
}

TEST(RecognizeAttention, WithUndefinedRowsSetToZero) {
  expect_rewrite(recognize_attention,
                 but(written_out, "%y = matmul %p",
                     "%nan = not_equal %p, %p\n%safe = select %nan, %zero, %p\n%y = matmul %safe"),
                 but(attention, "0.5", "0.5 undefined_rows=zero"));
}

TEST(RecognizeAttention, LeavesOtherSoftmaxes) {
  expect_no_rewrite(recognize_attention, but(written_out, "axes=[2]", "axes=[1]"));
  expect_no_rewrite(recognize_attention, but(written_out, "axes=[2]", "axes=[2] log=true"));
}

TEST(RecognizeAttention, LeavesScoresThatAreNeededElsewhere) {
  for (const std::string needed : {"%products", "%scaled", "%scores", "%p"})
    expect_no_rewrite(recognize_attention, but(written_out, "return %y", "return %y, " + needed));
}

TEST(RecognizeAttention, KeepsANarrowingCast) {
  expect_no_rewrite(recognize_attention, but(written_out, "%y = matmul %p",
                                             "%h = cast %p to=f16\n%f = cast %h to=f32\n%y = matmul %f"));
}

}  // namespace
}  // namespace kiln
