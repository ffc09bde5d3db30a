#include "kiln/ir/effects.h"

#include <algorithm>
#include <unordered_set>

#include "kiln/ir/analysis/symbols.h"

namespace kiln {
namespace {

bool changes(const Effect& effect) { return effect.kind != Effect::Kind::read; }

/// The accesses to one resource that a later one can conflict with.
struct History {
  const Node* last_write = nullptr;
  std::vector<const Node*> reads_since;
  bool write_was_seen = false;  // or may have been, by way of an overlapping resource
};

/// A node that uses a symbol follows every definition before it, and not just that symbol's: a check that
/// keeps it within its tensors may be waiting for another.
void order_definitions(const Graph& graph, EffectOrder& order) {
  std::unordered_map<Dim, const Node*> definers;
  std::unordered_set<const Node*> needed;
  const auto use = [&](const Shape& symbols) {
    const auto is_defined = [&](Dim symbol) { return definers.contains(symbol); };
    for (const Dim symbol : symbols)
      if (is_defined(symbol)) needed.insert(definers.at(symbol));
    return std::ranges::any_of(symbols, is_defined);
  };
  std::vector<const Node*> definitions;
  for (const Node* node : graph.nodes()) {
    const Shape defined = defined_symbols(node->op());
    if (!definitions.empty() && (use(free_symbols(node->op())) || !defined.empty()))
      order.predecessors[node].push_back(definitions.back());
    for (const Dim symbol : defined) definers[symbol] = node;
    if (!defined.empty()) definitions.push_back(node);
  }
  if (definitions.empty()) return;
  Shape checked;
  for (const Check& check : graph.checks())
    for (const Dim side : {check.left, check.right}) side.collect_symbols(checked);
  use(checked);
  for (const Node* node : definitions)
    if (needed.contains(node) && std::ranges::count(order.observable, node) == 0)
      order.observable.push_back(node);
}

}  // namespace

bool Resource::may_overlap(const Resource& other) const {
  if (kind == Kind::everything || other.kind == Kind::everything) return true;
  return kind == other.kind && (name.empty() || other.name.empty() || name == other.name);
}

bool only_reads(const std::vector<Effect>& effects) {
  return std::ranges::all_of(effects, [](const Effect& effect) {
    const bool makes_own_result =
        effect.kind == Effect::Kind::allocate && effect.target == Effect::Target::result;
    return !changes(effect) || makes_own_result;
  });
}

EffectOrder order_effects(const Graph& graph) {
  EffectOrder order;
  std::map<Resource, History> histories;
  std::unordered_set<const Node*> overwritten;
  for (const Node* node : graph.nodes()) {
    std::vector<Effect> effects = node->op().effects();
    std::erase_if(effects, [](const Effect& effect) { return effect.resource.kind == Resource::Kind::size; });
    if (effects.empty()) continue;
    std::ranges::stable_sort(effects, {}, &Effect::stage);
    std::vector<const Node*>& before = order.predecessors[node];
    const auto follow = [&](const Node* earlier) {
      if (earlier && earlier != node && std::ranges::find(before, earlier) == before.end())
        before.push_back(earlier);
    };
    for (const Effect& effect : effects) {
      History& own = histories[effect.resource];
      const bool kills = effect.kind == Effect::Kind::write && effect.whole_region &&
                         effect.target == Effect::Target::resource && !effect.resource.name.empty();
      if (kills && own.last_write && own.last_write != node && !own.write_was_seen &&
          own.last_write->op().effects().size() == 1)
        overwritten.insert(own.last_write);
      for (auto& [resource, history] : histories) {
        if (!resource.may_overlap(effect.resource)) continue;
        follow(history.last_write);
        if (changes(effect)) std::ranges::for_each(history.reads_since, follow);
        history.write_was_seen = true;
      }
      if (changes(effect))
        own = {node, {}, false};
      else
        own.reads_since.push_back(node);
    }
    if (!only_reads(effects)) order.observable.push_back(node);
  }
  std::erase_if(order.observable, [&](const Node* node) { return overwritten.contains(node); });
  order_definitions(graph, order);
  return order;
}

}  // namespace kiln
