#include "kiln/ir/analysis/walk.h"

#include <algorithm>

#include "kiln/ir/primitives/control.h"

namespace kiln {
namespace {

bool has_node(const Graph& graph, const std::function<bool(const Node&)>& test) {
  const auto is_in_body = [&](const Attribute& attribute) {
    Body* const* body = std::get_if<Body*>(&attribute.field);
    return body && has_node(***body, test);
  };
  return std::ranges::any_of(graph.nodes(), [&](const Node* node) {
    return test(*node) || std::ranges::any_of(node->op().attributes(), is_in_body);
  });
}

}  // namespace

void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit) {
  for (const Node* node : graph.nodes()) {
    visit(*node);
    for (const Body& body : bodies_of(node->op())) for_each_node(*body, visit);
  }
}

void for_each_node(const Module& module, const std::function<void(const Node&)>& visit) {
  for (const Entry& entry : module.entries) for_each_node(entry.graph, visit);
}

bool has_node(const Module& module, const std::function<bool(const Node&)>& test) {
  return std::ranges::any_of(module.entries, [&](const Entry& entry) { return has_node(entry.graph, test); });
}

}  // namespace kiln
