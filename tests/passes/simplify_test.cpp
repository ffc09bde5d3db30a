#include "expect_rewrite.h"
#include "kiln/ir/text.h"

namespace kiln {
namespace {

/// A graph of `%x` and of `%c`, which repeats `value`.
std::string with_number(const std::string& dtype, std::string_view value, const std::string& body) {
  return "graph(%x: " + dtype + "[n]) {" + number("c", dtype + "[n]", value) + body + "\n}";
}

std::string of_x(const std::string& type, const std::string& body) {
  return "graph(%x: " + type + ") {\n" + body + "\n}";
}

struct Call {
  std::string dtype, value, call;
  std::string text() const { return with_number(dtype, value, "%y = " + call + "\nreturn %y"); }
};

TEST(SimplifyArithmetic, DropsNeutralOperands) {
  for (const Call& call : std::vector<Call>{{"f32", "-0", "add %x, %c"},
                                            {"i32", "0", "add %c, %x"},
                                            {"f32", "0", "sub %x, %c"},
                                            {"f16", "1", "mul %c, %x"},
                                            {"i64", "1", "div %x, %c"},
                                            {"f64", "1", "pow %x, %c"},
                                            {"bool", "1", "and %c, %x"},
                                            {"u8", "0", "or %x, %c"},
                                            {"u8", "0", "xor %c, %x"}})
    expect_rewrite(simplify_arithmetic, call.text(), of_x(call.dtype + "[n]", "return %x"));
}

TEST(SimplifyArithmetic, KeepsOperandsThatOnlyLookNeutral) {
  for (const Call& call : std::vector<Call>{{"f32", "0", "add %x, %c"},
                                            {"f32", "-0", "sub %x, %c"},
                                            {"f32", "0", "sub %c, %x"},
                                            {"f32", "0", "mul %x, %c"},
                                            {"f32", "1", "div %c, %x"},
                                            {"f32", "1", "pow %c, %x"},
                                            {"u8", "1", "and %x, %c"}})
    expect_no_rewrite(simplify_arithmetic, call.text());
}

TEST(SimplifyArithmetic, MultipliesByAReciprocal) {
  expect_rewrite(simplify_arithmetic, Call{"f32", "4", "div %x, %c"}.text(),
                 Call{"f32", "0.25", "mul %x, %c"}.text());
}

TEST(SimplifyArithmetic, DividesWhereTheReciprocalWouldLoseDigits) {
  for (const Call& call : std::vector<Call>{{"f32", "0", "div %x, %c"},
                                            {"f32", "41", "div %x, %c"},
                                            {"f64", "7", "div %x, %c"},
                                            {"f32", "1e-40", "div %x, %c"},
                                            {"f32", "3e38", "div %x, %c"},
                                            {"f16", "3", "div %x, %c"},
                                            {"i32", "4", "div %x, %c"}})
    expect_no_rewrite(simplify_arithmetic, call.text());
}

TEST(SimplifyArithmetic, WritesOutSmallPowers) {
  const auto power = [](const char* exponent) { return Call{"f32", exponent, "pow %x, %c"}.text(); };
  expect_rewrite(simplify_arithmetic, power("2"), of_x("f32[n]", "%y = mul %x, %x\nreturn %y"));
  expect_rewrite(simplify_arithmetic, power("3"),
                 of_x("f32[n]", "%s = mul %x, %x\n%y = mul %s, %x\nreturn %y"));
  expect_rewrite(simplify_arithmetic, power("-1"), Call{"f32", "1", "div %c, %x"}.text());
  // The square root differs at -0 and at minus infinity.
  expect_no_rewrite(simplify_arithmetic, power("0.5"));
}

TEST(SimplifyArithmetic, CancelsTwoNegations) {
  const auto twice = [](const std::string& first, const std::string& second) {
    return of_x("i32[n]", "%a = " + first + " %x\n%b = " + second + " %a\nreturn %b");
  };
  expect_rewrite(simplify_arithmetic, twice("neg", "neg"), of_x("i32[n]", "return %x"));
  expect_rewrite(simplify_arithmetic, twice("not", "not"), of_x("i32[n]", "return %x"));
  expect_no_rewrite(simplify_arithmetic, twice("neg", "not"));
}

TEST(SimplifyArithmetic, SelectsOnAKnownCondition) {
  const auto select = [](const std::string& condition) {
    return of_x("f32[2]", condition + "\n%n = neg %x\n%y = select %c, %x, %n\nreturn %y");
  };
  expect_rewrite(simplify_arithmetic, select(number("c", "bool[2]", "1")), of_x("f32[2]", "return %x"));
  expect_rewrite(simplify_arithmetic, select(number("c", "bool[2]", "0")),
                 of_x("f32[2]", "%n = neg %x\nreturn %n"));
  expect_no_rewrite(simplify_arithmetic, select("%c = constant value=bool[2] [1, 0]"));
}

TEST(SimplifyArithmetic, ComputesBeforeBroadcasting) {
  expect_rewrite(simplify_arithmetic,
                 of_x("f32[1,3]", "%b = broadcast %x shape=[4,3]\n%y = exp %b\nreturn %y"),
                 of_x("f32[1,3]", "%e = exp %x\n%y = broadcast %e shape=[4,3]\nreturn %y"));
  expect_no_rewrite(simplify_arithmetic, R"(
    graph(%row: f32[1,3], %column: f32[4,1]) {
      %a = broadcast %row shape=[4,3]
      %b = broadcast %column shape=[4,3]
      %y = add %a, %b
      return %y
    })");
}

std::string two_casts(const std::string& from, const std::string& through, const std::string& to) {
  return of_x(from + "[n]", "%a = cast %x to=" + through + "\n%b = cast %a to=" + to + "\nreturn %b");
}

TEST(SimplifyArithmetic, SkipsAWideningCast) {
  expect_rewrite(simplify_arithmetic, two_casts("f16", "f32", "f16"), of_x("f16[n]", "return %x"));
  expect_rewrite(simplify_arithmetic, two_casts("i8", "i64", "f32"),
                 of_x("i8[n]", "%y = cast %x to=f32\nreturn %y"));
}

TEST(SimplifyArithmetic, KeepsANarrowingCast) {
  for (const auto& [from, through] : std::vector<std::pair<std::string, std::string>>{{"f32", "f16"},
                                                                                      {"f16", "bf16"},
                                                                                      {"bf16", "f16"},
                                                                                      {"f32", "i64"},
                                                                                      {"i32", "f32"},
                                                                                      {"i8", "u64"},
                                                                                      {"u8", "i8"},
                                                                                      {"i32", "bool"}})
    expect_no_rewrite(simplify_arithmetic, two_casts(from, through, from));
}

TEST(SimplifyArithmetic, KeepsAFloatThatMakesAnIntegerSaturate) {
  expect_no_rewrite(simplify_arithmetic, two_casts("i16", "f32", "u8"));
}

TEST(SimplifyViews, TwoTransposesBecomeOne) {
  expect_rewrite(simplify_views, R"(
    graph(%x: f32[2,n,4]) {
      %a = transpose %x permutation=[1,0,2]
      %b = transpose %a permutation=[0,2,1]
      return %b
    })",
                 of_x("f32[2,n,4]", "%b = transpose %x permutation=[1,2,0]\nreturn %b"));
}

TEST(SimplifyViews, DropsWhatMovesNothing) {
  for (const std::string body :
       {"%y = reshape %x shape=[3,3]", "%y = broadcast %x shape=[3,3]", "%y = concat %x axis=1",
        "%y = slice %x starts=[0,0] steps=[1,1] shape=[3,3]",
        "%z = constant value=f32[] [0]\n%y = pad %x, %z before=[0,0] after=[0,0]",
        "%t = transpose %x permutation=[1,0]\n%y = transpose %t permutation=[1,0]",
        "%r = reshape %x shape=[9]\n%y = reshape %r shape=[3,3]"})
    expect_rewrite(simplify_views, of_x("f32[3,3]", body + "\nreturn %y"), of_x("f32[3,3]", "return %x"));
}

TEST(SimplifyViews, KeepsWhatMovesElementsButNotTheShape) {
  for (const std::string body :
       {"%y = transpose %x permutation=[1,0]", "%y = slice %x starts=[2,0] steps=[-1,1] shape=[3,3]",
        "%r = reshape %x shape=[9]\n%y = slice %r starts=[0] steps=[1] shape=[8]"})
    expect_no_rewrite(simplify_views, of_x("f32[3,3]", body + "\nreturn %y"));
}

TEST(SimplifyViews, ATransposeOfUnitAxesIsAReshape) {
  expect_rewrite(simplify_views, of_x("f32[n,1,3]", "%y = transpose %x permutation=[1,0,2]\nreturn %y"),
                 of_x("f32[n,1,3]", "%y = reshape %x shape=[1,n,3]\nreturn %y"));
}

TEST(SimplifyViews, KeepsTransposesThatAReshapeSeparates) {
  expect_no_rewrite(simplify_views, R"(
    graph(%x: f32[2,3]) {
      %a = transpose %x permutation=[1,0]
      %r = reshape %a shape=[2,3]
      %b = transpose %r permutation=[1,0]
      return %b
    })");
}

TEST(SimplifyViews, BroadcastsGoLast) {
  expect_rewrite(
      simplify_views,
      of_x("f32[2,1,3]", "%b = broadcast %x shape=[2,4,3]\n%y = transpose %b permutation=[2,1,0]\nreturn %y"),
      of_x("f32[2,1,3]",
           "%t = transpose %x permutation=[2,1,0]\n%y = broadcast %t shape=[3,4,2]\nreturn %y"));
}

TEST(FoldConstants, ComputesWhatFollowsFromConstants) {
  expect_rewrite(
      fold_constants,
      of_x("f32[2]", "%c = constant value=f32[2] [4, 9]\n%r = sqrt %c\n%y = add %x, %r\nreturn %y"),
      of_x("f32[2]", "%r = constant value=f32[2] [2, 3]\n%y = add %x, %r\nreturn %y"));
}

TEST(FoldConstants, ComputesWithDimensions) {
  expect_rewrite(fold_constants,
                 of_x("f32[n]", "%d = dims shape=[2] values=[n,3]\n%y = add %d, %d\nreturn %y"),
                 of_x("f32[n]", "%y = dims shape=[2] values=[2*n,6]\nreturn %y"));
}

TEST(FoldConstants, RoundsAtANarrowingCast) {
  expect_rewrite(fold_constants,
                 "graph() {\n%c = constant value=f32[2] [2049, 1e6]\n%h = cast %c to=f16\n%y = cast %h "
                 "to=f32\nreturn %y\n}",
                 "graph() {\n%y = constant value=f32[2] [2048, inf]\nreturn %y\n}");
}

TEST(FoldConstants, AUniformConstantBecomesABroadcast) {
  expect_rewrite(fold_constants, "graph() {\n%c = constant value=f32[3] [7, 7, 7]\nreturn %c\n}",
                 "graph() {" + number("c", "f32[3]", "7") + "return %c\n}");
  expect_no_rewrite(fold_constants, "graph() {\n%c = constant value=f32[2] [0, -0]\nreturn %c\n}");
}

TEST(FoldConstants, LeavesVariablesAndWhatKernelsRepeatForFree) {
  expect_no_rewrite(fold_constants, R"(
    variable v = f32[] [1]
    graph(%w: f32[1,3]) {
      %read = read_variable variable=v
      %many = broadcast %w shape=[100,3]
      %count = iota shape=[100] strides=[1]
      return %read, %many, %count
    })");
}

TEST(FoldIotas, AGatherAtRangesIsAView) {
  const std::string before = R"(dim n in 1:
  graph(%x: f32[n,4]) {
    %rows = iota shape=[n,4] strides=[1,0]
    %columns = iota shape=[n,4] strides=[0,1]
    %one = constant value=i64[1,1] [4]
    %four = broadcast %one shape=[n,4]
    %starts = mul %rows, %four
    %at = add %starts, %columns
    %y = gather %x, %at shape=[n,4] strides=[0,0] stride=1 limit=4*n
    return %y
  })";
  expect_rewrite(fold_iotas, before, R"(dim n in 1:
  graph(%x: f32[n,4]) {
    %y = view %x shape=[n,4] strides=[4,1]
    return %y
  })");
}

TEST(FoldIotas, LeavesIndicesThatCountFromTheEnd) {
  expect_no_rewrite(fold_iotas, R"(graph(%x: f32[n]) {
    %at = iota shape=[n] strides=[-1] offset=-1
    %y = gather %x, %at shape=[n] strides=[0] stride=1 limit=n
    return %y
  })");
}

TEST(FoldIotas, KeepsTheCheckOfARangeThatMayBeTooLong) {
  Module module = parse_module(R"(graph(%x: f32[n], %y: f32[m]) {
    %at = iota shape=[m] strides=[1]
    %z = gather %x, %at shape=[m] strides=[0] stride=1 limit=n
    return %z
  })");
  ASSERT_TRUE(fold_iotas(module.entries[0].graph));
  const Check& check = module.entries[0].graph.checks().at(0);
  EXPECT_TRUE(check.holds({{"n", 3}, {"m", 3}}) && check.holds({{"n", 0}, {"m", 0}}));
  EXPECT_FALSE(check.holds({{"n", 3}, {"m", 4}}));
}

}  // namespace
}  // namespace kiln
