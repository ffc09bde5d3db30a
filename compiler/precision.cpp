#include "kiln/compiler/precision.h"

#include <fnmatch.h>

#include <algorithm>

#include "kiln/ir/primitives/row_packing.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/passes/bodies.h"
#include "kiln/passes/precision/passes.h"

namespace kiln {
namespace {

bool matches(const std::string& pattern, const Node& node) {
  return pattern == node.source() || fnmatch(pattern.c_str(), node.source().c_str(), 0) == 0;
}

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

bool has_node(const Module& module, const std::function<bool(const Node&)>& test) {
  return std::ranges::any_of(module.entries, [&](const Entry& entry) { return has_node(entry.graph, test); });
}

void check_exemptions(const Module& module, const PrecisionOptions& options) {
  if (!options.exempt.empty() && !options.lowers())
    fail("exempt has no effect without quantize or a precision of bf16");
  for (const std::string& pattern : options.exempt)
    if (!has_node(module, [&](const Node& node) { return matches(pattern, node); }))
      fail("exempt: no node's name matches '{}'; kiln verify lists the layers", pattern);
}

bool lower_precision(Module& module, const PrecisionOptions& options) {
  const NodeFilter is_allowed = [&](const Node& node) {
    return std::ranges::none_of(options.exempt,
                                [&](const std::string& pattern) { return matches(pattern, node); });
  };
  const auto lower = [&](Graph& graph) {
    const bool has_quantized = options.quantize && quantize_weights(graph, *options.quantize, is_allowed);
    return (options.products == Precision::bf16 && use_bf16_products(graph, is_allowed)) || has_quantized;
  };
  bool changed = false;
  for (Entry& entry : module.entries) changed |= apply_throughout(entry.graph, lower);
  return changed;
}

DotProducts dot_products_in(const Module& module) {
  const auto widens_bf16 = [](const Node& node) {
    return node.as<Widen>() && node.operand(0)->dtype() == DType::bf16;
  };
  const auto widens_integers = [&](const Node& node) {
    return node.as<UnpackRows>() || (node.as<Widen>() && !widens_bf16(node));
  };
  return {.of_integers = has_node(module, widens_integers), .of_bf16 = has_node(module, widens_bf16)};
}

}  // namespace kiln
