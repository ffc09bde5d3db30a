#include "kiln/scheduler/plan.h"

#include <gmock/gmock.h>

#include <random>

#include "kiln/fixtures/error_of.h"
#include "kiln/ir/analysis/kernel_body.h"
#include "kiln/ir/text.h"
#include "kiln/passes/passes.h"
#include "kiln/scheduler/aliases.h"

namespace kiln {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Space = Buffer::Space;

/// The plan of a graph once it is fused. A node is known by its source, and a kernel by that of its last
/// node.
struct Planned {
  explicit Planned(const std::string& text) : graph(std::move(parse_module(text).entries[0].graph)) {
    fuse(graph);
    remove_dead_code(graph);
    plan = plan_graph(graph, {Scheduler::post_order});
  }

  const Node& node(std::string_view source) const {
    return **std::ranges::find(plan.order, source, &Node::source);
  }
  size_t index(std::string_view source) const { return plan.buffer_of.at(node(source).result()); }
  Buffer& buffer(std::string_view source) { return plan.buffers[index(source)]; }

  std::vector<std::string> order() const {
    std::vector<std::string> sources(plan.order.size());
    std::ranges::transform(plan.order, sources.begin(), &Node::source);
    return sources;
  }

  std::string fault() const {
    return fixtures::error_of([&] { check_plan(graph, plan); });
  }

  Graph graph;
  Plan plan;
};

TEST(Order, FinishesOneOutputBeforeStartingTheNext) {
  EXPECT_THAT(Planned(R"(
    graph(%x: f32[4,4]) {
      %a = softmax %x axes=[0] from a
      %b = softmax %x axes=[1] from b
      %c = softmax %a axes=[1] from c
      %d = softmax %b axes=[0] from d
      return %c, %d
    })")
                  .order(),
              ElementsAre("a", "c", "b", "d"));
}

const std::string exchange = R"(
  variable v = f32[2] [1, 2]
  graph(%x: f32[2]) {
    %old = read_variable variable=v shape=[2] from old
    write_variable %x variable=v from write
    %new = read_variable variable=v shape=[2] from new
    %y = sub %new, %old from y
    return %y
  })";

TEST(Order, KeepsReadsOnTheirSideOfAWrite) {
  EXPECT_THAT(Planned(exchange).order(), ElementsAre("old", "write", "new", "y"));
}

TEST(Order, CopesWithAGraphDeeperThanTheStack) {
  Graph graph;
  Value* value = graph.add_input({DType::f32, {}});
  const Op negate = *find_primitive("neg");
  for (int i = 0; i < 200000; ++i) value = graph.add(negate, {value}, "")->result();
  graph.set_outputs({value});
  EXPECT_EQ(post_order(graph).size(), 200000);
}

TEST(Buffers, AVariableIsCopiedOnlyIfItChangesWhileNeeded) {
  Planned planned(exchange);
  EXPECT_EQ(planned.buffer("new").space, Space::variable);
  EXPECT_NE(planned.buffer("old").space, Space::variable);
}

/// `middle` takes `%a`, which lies in the arena, and gives `%b`, which `%c` needs in memory.
Planned around(const std::string& middle, const std::string& outputs = "%c") {
  return Planned(fmt::format(R"(
    graph(%x: f32[4,4], %y: f32[1,4]) {{
      %a = softmax %x axes=[0] from a
      {} from b
      %c = matmul %b, %x from c
      return {}
    }})",
                             middle, outputs));
}

TEST(Buffers, AReshapeSharesItsOperandsMemory) {
  Planned planned(R"(
    graph(%x: f32[2,3]) {
      %r = reshape %x shape=[6] from r
      return %r
    })");
  EXPECT_EQ(alias_kind(planned.node("r"), 0), Alias::read_only);
  EXPECT_EQ(planned.buffer("r").space, Space::input);
}

TEST(Buffers, ARowKernelOverwritesItsLastUse) {
  const Planned planned = around("%b = softmax %a axes=[1]");
  EXPECT_EQ(alias_kind(planned.node("b"), 0), Alias::read_write);
  EXPECT_EQ(planned.index("b"), planned.index("a"));
}

TEST(Buffers, AnInputIsNeverOverwritten) {
  Planned planned = around("%b = softmax %a axes=[1]");
  EXPECT_EQ(alias_kind(planned.node("a"), 0), Alias::read_write);
  EXPECT_EQ(planned.buffer("a").space, Space::arena);
}

TEST(Buffers, NothingIsOverwrittenThatIsStillNeeded) {
  Planned planned = around("%b = softmax %a axes=[1]", "%c, %a");
  EXPECT_NE(planned.index("b"), planned.index("a"));
  EXPECT_EQ(planned.buffer("a").space, Space::output);
  EXPECT_EQ(planned.buffer("a").output, 1);
}

TEST(Buffers, NothingIsOverwrittenThatIsReadOutOfStep) {
  for (const char* middle : {"%t = transpose %a permutation=[1,0]\n%b = softmax %t axes=[1]",
                             "%f = slice %a starts=[3,0] steps=[-1,1] shape=[4,4]\n%b = add %a, %f"}) {
    const Planned planned = around(middle);
    EXPECT_EQ(alias_kind(planned.node("b"), 0), Alias::none) << middle;
    EXPECT_NE(planned.index("b"), planned.index("a")) << middle;
  }
}

TEST(Buffers, AnUpdateIsMadeInPlaceUnlessItReadsItsDestination) {
  const std::string update = "%b = update %a, %row shape=[1,4] strides=[0,1] offset=2";
  const Planned apart = around("%row = neg %y\n" + update);
  EXPECT_EQ(apart.index("b"), apart.index("a"));
  const Module overlapping =
      parse_module("graph(%a: f32[4,4]) {\n%row = view %a shape=[1,4] strides=[0,1] offset=0\n" + update +
                   "\nreturn %b\n}");
  EXPECT_FALSE(KernelBody(overlapping.entries[0].graph).may_overwrite(0));
}

const std::string chain = R"(
  graph(%x: f32[n,16], %w: f32[16,16]) {
    %a = matmul %x, %w from a
    %b = matmul %a, %w from b
    %c = matmul %b, %w from c
    %d = matmul %c, %w from d
    return %d
  })";

TEST(Arena, AChainTakesTwoPlacesThatFollowTheDimensions) {
  const Planned planned(chain);
  for (const int64_t n : {0, 1, 1000}) {
    const Ints offsets = arena_offsets(planned.plan, {{"n", n}});
    EXPECT_EQ(offsets[planned.index("a")], 0);
    EXPECT_EQ(offsets[planned.index("b")], 64 * n);
    EXPECT_EQ(offsets[planned.index("c")], 0);
  }
}

TEST(Arena, LiveBuffersStayApartAtSizesFarFromThePlannedOnes) {
  const Dim n = Dim::symbol("n"), m = Dim::symbol("m");
  const Shape sizes{n, m * 3, n * m, 200, max(n - 128, 0), 0};
  std::mt19937 random;
  std::deque<Value> values;
  Plan plan;
  for (size_t step = 0; step < 60; ++step) {
    values.emplace_back(TensorType{DType::f32, {sizes[random() % sizes.size()]}}, nullptr, 0);
    plan.buffers.push_back({.value = &values.back(), .first_step = step, .last_step = step + random() % 9});
  }
  place_buffers(plan);
  for (const SymbolValues& symbols :
       {SymbolValues{{"n", 1}, {"m", 999}}, {{"n", 999}, {"m", 0}}, {{"n", 128}, {"m", 128}}}) {
    const Ints offsets = arena_offsets(plan, symbols);
    const auto end_of = [&](size_t i) { return offsets[i] + plan.buffers[i].bytes().evaluate(symbols); };
    for (size_t a = 0; a < plan.buffers.size(); ++a) {
      EXPECT_EQ(offsets[a] % buffer_alignment, 0);
      for (size_t b = a + 1; b < plan.buffers.size() && b <= plan.buffers[a].last_step; ++b)
        EXPECT_TRUE(end_of(a) <= offsets[b] || end_of(b) <= offsets[a]) << a << " and " << b;
    }
  }
}

TEST(CheckPlan, CatchesAUseBeforeItsOperand) {
  Planned planned(chain);
  std::swap(planned.plan.order[0], planned.plan.order[1]);
  EXPECT_EQ(planned.fault(), "b: the plan runs this before its operands are made");
}

TEST(CheckPlan, CatchesReorderedAndMissingEffects) {
  Planned planned(exchange);
  std::swap(planned.plan.order[0], planned.plan.order[1]);
  EXPECT_EQ(planned.fault(), "write: the plan reorders effects");
  planned.plan.order.clear();
  EXPECT_EQ(planned.fault(), "write: the plan leaves this effect out");
}

TEST(CheckPlan, CatchesBuffersThatMayOverlap) {
  Planned planned(chain);
  planned.buffer("b").lies_above.clear();
  EXPECT_EQ(planned.fault(), "b: the plan puts this over the live result of a");
}

TEST(CheckPlan, CatchesAKernelThatCannotWorkInPlace) {
  Planned planned(chain);
  planned.plan.buffer_of[planned.node("b").result()] = planned.index("a");
  EXPECT_EQ(planned.fault(), "b: the plan puts this over the live result of a");
}

TEST(CheckPlan, CatchesAVariableThatChangesUnderItsReader) {
  Planned planned(exchange);
  planned.plan.buffers.push_back(
      {.space = Space::variable, .value = planned.node("old").result(), .variable = "v"});
  planned.plan.buffer_of[planned.node("old").result()] = planned.plan.buffers.size() - 1;
  EXPECT_THAT(planned.fault(), HasSubstr("write: the plan changes a variable under the live result of old"));
}

TEST(CheckPlan, CatchesAWriteIntoAnInput) {
  Planned planned(chain);
  planned.plan.buffer_of[planned.node("a").result()] = planned.plan.buffer_of.at(planned.graph.inputs()[0]);
  EXPECT_EQ(planned.fault(), "a: the plan puts this in memory that is not its to write");
}

}  // namespace
}  // namespace kiln
