// What slices need, and which calls are independent. tests/compiler/random_graph_test.cpp checks results.

#include "helpers.h"
#include "kiln/ir/interpret/interpreter.h"
#include "kiln/ir/shape/largest_value.h"
#include "kiln/ir/slices/independence.h"
#include "kiln/ir/slices/needs.h"
#include "kiln/ir/text.h"

namespace kiln {
namespace {

using testing::HasSubstr;

/// For each operand of the graph's last node.
std::string needs_along(int64_t axis, const std::string& inputs, const std::string& node) {
  const Graph graph = parse_graph(fmt::format("graph({}) {{\n%y = {}\nreturn %y\n}}", inputs, node));
  const auto rule = rule_for_result(*graph.nodes().back(), {axis});
  if (!rule) return "none";
  std::string text;
  for (const std::optional<Need>& need : rule->needs) {
    text += text.empty() ? "" : "; ";
    text += need ? fmt::format("axis {}", need->cut.axis) : "all";
    if (!need) continue;
    if (!need->cut.is_plain()) text += fmt::format(" as {} x {}", need->cut.groups, need->cut.span);
    if (need->divisor != 1) text += fmt::format(" / {}", need->divisor);
    if (need->stride != 1) text += fmt::format(" * {}", need->stride);
    if (need->offset != 0) text += fmt::format(" from {}", need->offset);
    if (need->halo != 0) text += fmt::format(" and {} more", need->halo);
  }
  return text;
}

TEST(Needs, OfAWindowAreItsRowsWithAHalo) {
  const std::string inputs = "%x: f32[n,h,w,4], %k: f32[3,3,4,8]";
  const std::string conv =
      "conv %x, %k size=[3,3] strides=[2,1] dilations=[1,4] pad_before=[1,4] pad_after=[1,4]";
  EXPECT_EQ(needs_along(0, inputs, conv), "axis 0; all");
  EXPECT_EQ(needs_along(1, inputs, conv), "axis 1 * 2 from -1 and 1 more; all");
  EXPECT_EQ(needs_along(2, inputs, conv), "axis 2 from -4 and 8 more; all");
  EXPECT_EQ(needs_along(3, inputs, conv), "none");
}

TEST(Needs, OfAttentionAreItsQueriesAndAllKeys) {
  const std::string inputs = "%q: f32[b,s,8], %k: f32[b,t,8], %v: f32[b,t,4], %m: f32[b,s,t]";
  EXPECT_EQ(needs_along(0, inputs, "attention %q, %k, %v, %m"), "axis 0; axis 0; axis 0; axis 0");
  EXPECT_EQ(needs_along(1, inputs, "attention %q, %k, %v, %m"), "axis 1; all; all; axis 1");
}

TEST(Needs, FollowRowsThroughAReshape) {
  EXPECT_EQ(needs_along(0, "%x: f32[b*s,4], %sizes: f32[b,s]", "reshape %x shape=[b,s,4]"),
            "axis 0 as 1 x s");
  EXPECT_EQ(needs_along(1, "%x: f32[b*s,4], %sizes: f32[b,s]", "reshape %x shape=[b,s,4]"),
            "axis 0 as b x 1");
  EXPECT_EQ(needs_along(1, "%x: f32[1,h,2,4]", "reshape %x shape=[1,2*h,4]"), "axis 1 / 2");
  EXPECT_EQ(needs_along(0, "%x: f32[6*n], %sizes: f32[n]", "reshape %x shape=[n,6]"), "axis 0 * 6");
  EXPECT_EQ(needs_along(0, "%x: f32[a,b]", "reshape %x shape=[a*b]"), "none");
}

TEST(Needs, AreEverythingAlongTheAxesOfARow) {
  EXPECT_EQ(needs_along(0, "%x: f32[a,b]", "softmax %x axes=[1]"), "axis 0");
  EXPECT_EQ(needs_along(1, "%x: f32[a,b]", "softmax %x axes=[1]"), "none");
  EXPECT_EQ(needs_along(1, "%x: f32[a,b]", "slice %x starts=[0,b - 1] steps=[1,-1] shape=[a,b]"), "none");
}

TEST(Needs, OfAGatherDependOnItsPromise) {
  const std::string inputs = "%x: f32[h,4], %i: i64[2*h,4]";
  const std::string gather = "gather %x, %i shape=[2*h,4] strides=[0,1] stride=4 limit=h";
  EXPECT_EQ(needs_along(0, inputs, gather), "all; axis 0");
  EXPECT_EQ(needs_along(0, inputs, gather + " line=[2,1,-1,1]"), "axis 0 / 2 from -1 and 2 more; axis 0");
  EXPECT_THAT(error_of([&] { needs_along(0, inputs, gather + " line=[0,1,0,0]"); }),
              HasSubstr("expected a line"));
}

std::string batch_of(const std::string& nodes, const std::string& inputs = "%x: f32[n,m]") {
  const Module module = parse_module(fmt::format("graph({}) {{\n{}\nreturn %y\n}}", inputs, nodes));
  const auto dimension = independent_dimension(module.entries[0].graph);
  return dimension ? to_string(*dimension) : "none";
}

TEST(Independence, IsFoundAlongWhicheverAxisNothingMixes) {
  EXPECT_EQ(batch_of("%y = softmax %x axes=[1]"), "n");
  EXPECT_EQ(batch_of("%y = softmax %x axes=[0]"), "m");
  EXPECT_EQ(batch_of("%y = softmax %x axes=[0,1]"), "none");
  EXPECT_EQ(batch_of("%a = reshape %x shape=[n*m,4]\n%b = matmul %a, %w\n%c = reshape %b shape=[n,m,4]\n"
                     "%y = normalize %c axes=[1,2]",
                     "%x: f32[n,m,4], %w: f32[4,4]"),
            "n");
}

TEST(Independence, IsLostByUsingThePositionOrTheSize) {
  const std::string x = "%x: i64[n,4]";
  EXPECT_EQ(batch_of("%i = iota shape=[n,4] strides=[0,1]\n%y = add %x, %i", x), "n");
  EXPECT_EQ(batch_of("%i = iota shape=[n,4] strides=[1,0]\n%y = add %x, %i", x), "none");
  EXPECT_EQ(batch_of("%i = iota shape=[n,4] strides=[0,1] offset=n\n%y = add %x, %i", x), "none");
  EXPECT_EQ(batch_of("%d = dims shape=[1,1] values=[n]\n%b = broadcast %d shape=[n,4]\n%y = div %x, %b", x),
            "none");
  EXPECT_EQ(batch_of("%y = slice %x starts=[n - 1,0] steps=[-1,1] shape=[n,4]", x), "none");
  EXPECT_EQ(batch_of("%y = gather %x, %x shape=[n,4] strides=[0,1] stride=4 limit=n", x), "none");
  EXPECT_EQ(batch_of("%t = transpose %x permutation=[1,0]\n%y = reshape %t shape=[n,4]", x), "none");
  EXPECT_EQ(batch_of("%t = transpose %x permutation=[1,0]\n%y = matmul %x, %t", x), "none");
}

TEST(Independence, HoldsThroughALoopThatKeepsIt) {
  const auto loop = [](const char* count, const char* axis) {
    return fmt::format(
        "%y = repeat %x count={} index=i body=graph(%h: f32[n,4]) {{\n%s = softmax %h axes=[{}]\nreturn "
        "%s\n}}",
        count, axis);
  };
  EXPECT_EQ(batch_of(loop("3", "1"), "%x: f32[n,4]"), "n");
  EXPECT_EQ(batch_of(loop("3", "0"), "%x: f32[n,4]"), "none");
  EXPECT_EQ(batch_of(loop("n", "1"), "%x: f32[n,4]"), "none");
}

TEST(Independence, IsLostByAnEffect) {
  EXPECT_EQ(batch_of("%y = neg %x\n%c = constant value=f32[] [1]\nremote_store %c buffer=\"b\""), "none");
}

TEST(NameSizes, ClampsEachValueAndLetsTheNextUseIt) {
  const Module module = parse_module(R"(graph(%x: f32[n]) {
    name_sizes sizes=[a,b] values=[n - 3,2*a] limits=[4,n]
    %y = dims shape=[2] values=[a,b]
    return %y
  })");
  const auto at = [&](int64_t n) {
    return Interpreter(module).run({Array(DType::f32, {n})})[0].values<int64_t>();
  };
  EXPECT_EQ(at(1), (Ints{0, 0}));
  EXPECT_EQ(at(5), (Ints{2, 4}));
  EXPECT_EQ(at(7), (Ints{4, 7}));
  EXPECT_THAT(
      error_of([] { parse_graph("graph() {\nname_sizes sizes=[a] values=[a] limits=[1]\nreturn\n}"); }),
      HasSubstr("comes after it"));
}

TEST(LargestValue, SeesThatAQuotientFallsAsItsDivisorGrows) {
  const Dim n = Dim::symbol("n", {0, 512}), rows = min(floor_div(512, max(n, 1)), 16);
  EXPECT_EQ(largest_value(rows * n), 512);
  for (const Dim size : {rows * (n + 2), rows * ceil_div(n, 32), rows + n, n * n}) {
    int64_t largest = 0;
    for (int64_t value = 0; value <= 512; ++value) largest = std::max(largest, size.evaluate({{"n", value}}));
    EXPECT_EQ(largest_value(size), largest) << size;
  }
}

}  // namespace
}  // namespace kiln
