#include "kiln/passes/distribution/ties.h"

#include <algorithm>

#include "kiln/ir/analysis/symbols.h"
#include "kiln/ir/analysis/walk.h"
#include "kiln/ir/primitives/control.h"
#include "kiln/ir/primitives/streams.h"
#include "kiln/passes/distribution/passes.h"

namespace kiln {
namespace {

struct Uses {
  Order nodes;
  bool is_written = false;
};

bool loads_from_host(const Node& node) {
  bool loads = node.as<HostLoad>() != nullptr;
  for (const Body& body : bodies_of(node.op()))
    for_each_node(*body, [&](const Node& inner) { loads = loads || inner.as<HostLoad>(); });
  return loads;
}

/// Each stage of a pipeline is at another element, so state that two of them shared would be seen out of
/// order.
void tie_state(const Order& order, std::vector<Tie>& ties) {
  std::map<Resource, Uses> uses;
  for (const Node* node : order)
    for (const Effect& effect : node->op().effects()) {
      const Resource& resource = effect.resource;
      const bool is_write = effect.kind != Effect::Kind::read;
      // Each device has its own overlay, lines may print in any order, and a read of anything only keeps its
      // place.
      if (resource.kind == Resource::Kind::size || resource.kind == Resource::Kind::console ||
          resource.name == "#code" || (resource.name.empty() && !is_write))
        continue;
      uses[resource].nodes.push_back(node);
      uses[resource].is_written |= is_write;
    }
  for (const auto& [resource, use] : uses) {
    const std::string what =
        resource.name.empty() ? "effects that are not declared" : fmt::format("'{}'", resource.name);
    for (const Node* node : use.is_written ? use.nodes : Order())
      ties.push_back(
          {use.nodes.front(), node, "they share " + what, resource.kind != Resource::Kind::stream});
  }
}

/// A symbol reaches a later stage as the size of an axis, which cannot be negative.
void tie_signed_symbols(const Order& order, std::vector<Tie>& ties) {
  std::unordered_map<Dim, const Node*> definers;
  for (const Node* node : order) {
    Shape used = definers.empty() ? Shape() : free_symbols(node->op());
    for (const Value* operand : definers.empty() ? Values() : node->operands())
      for (const Dim size : operand->shape()) size.collect_symbols(used);
    for (const Dim symbol : used)
      if (definers.contains(symbol))
        ties.push_back({definers.at(symbol), node, "they share a number that depends on data"});
    for (const Dim symbol : defined_symbols(node->op()))
      if (symbol.bounds().min < 0) definers[symbol] = node;
  }
}

}  // namespace

std::vector<Tie> find_ties(const Order& order) {
  std::vector<Tie> ties;
  tie_state(order, ties);
  tie_signed_symbols(order, ties);
  for (const Node* node : order)
    if (loads_from_host(*node)) ties.push_back({nullptr, node, "only that can read an infeed"});
  return ties;
}

void check_ties(const Order& order, const Staging& staging, bool overlap) {
  for (const Tie& tie : find_ties(order)) {
    const int first = tie.first ? staging.stage_of.at(tie.first) : 0, last = staging.stage_of.at(tie.last);
    if (first == last || (tie.only_if_overlapping && !overlap)) continue;
    if (!tie.first)
      fail("{}: this is in stage {}, but must be in stage 0: {}", tie.last->source(), last, tie.reason);
    fail("{}: this is in stage {} and {} in stage {}, but {}{}", tie.last->source(), last,
         tie.first->source(), first, tie.reason,
         tie.only_if_overlapping ? ", which needs --schedule sequential and no batch serialization" : "");
  }
}

}  // namespace kiln
