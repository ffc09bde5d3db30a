#include "helpers.h"
#include "kiln/ir/primitives/custom.h"

namespace kiln {
namespace {

using enum Effect::Kind;

Effect on(const std::string& variable, Effect::Kind kind) {
  return {kind, {Resource::Kind::variable, variable}};
}
Effect overwrite(const std::string& variable) {
  return {write, {Resource::Kind::variable, variable}, 0, true};
}
const Effect anything{};

/// Nodes are named by their positions.
struct Order {
  std::vector<std::string> predecessors;
  std::string observable;
};

Order order_of(const std::vector<std::vector<Effect>>& nodes) {
  Graph graph;
  for (const auto& effects : nodes)
    graph.add(Custom{.function = "f", .declared = effects}, {}, std::to_string(graph.nodes().size()));
  const auto names = [](const std::vector<const Node*>& list) {
    std::string text;
    for (const Node* node : list) text += node->source();
    std::ranges::sort(text);
    return text;
  };
  EffectOrder found = order_effects(graph);
  Order order{{}, names(found.observable)};
  for (const Node* node : graph.nodes()) order.predecessors.push_back(names(found.predecessors[node]));
  return order;
}

TEST(Effects, ReadsCommuteAndWritesDoNot) {
  const Order order =
      order_of({{overwrite("a")}, {on("a", read)}, {on("a", read)}, {overwrite("b")}, {overwrite("a")}});
  EXPECT_THAT(order.predecessors, testing::ElementsAre("", "0", "0", "", "012"));
  EXPECT_EQ(order.observable, "034");
}

TEST(Effects, AnUnknownWriteIsABarrier) {
  const Order order = order_of({{on("a", read)}, {overwrite("b")}, {anything}, {on("a", read)}});
  EXPECT_THAT(order.predecessors, testing::ElementsAre("", "", "01", "2"));
}

TEST(Effects, OnlyAnUnseenWriteIsKilledAndOnlyByAWholeOne) {
  EXPECT_EQ(order_of({{overwrite("a")}, {overwrite("a")}}).observable, "1");
  EXPECT_EQ(order_of({{overwrite("a")}, {on("a", write)}}).observable, "01");
  EXPECT_EQ(order_of({{overwrite("a")}, {on("", read)}, {overwrite("a")}}).observable, "02");
  EXPECT_EQ(order_of({{overwrite("a")}, {anything}, {overwrite("a")}}).observable, "012");
  EXPECT_EQ(order_of({{overwrite("a"), overwrite("b")}, {overwrite("a")}}).observable, "01");
  EXPECT_EQ(order_of({{overwrite("a")}, {on("a", read), overwrite("a")}}).observable, "01");
}

TEST(Effects, AllocatingItsOwnResultLeavesANodeRemovable) {
  EXPECT_TRUE(only_reads({on("a", read), {.kind = allocate, .target = Effect::Target::result}}));
  EXPECT_FALSE(only_reads({on("a", allocate)}));
}

}  // namespace
}  // namespace kiln
