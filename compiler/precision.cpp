#include "kiln/compiler/precision.h"

#include <fnmatch.h>

#include <algorithm>

#include "kiln/ir/analysis/walk.h"
#include "kiln/passes/precision/passes.h"

namespace kiln {
namespace {

bool matches(const std::string& pattern, const Node& node) {
  return pattern == node.source() || fnmatch(pattern.c_str(), node.source().c_str(), 0) == 0;
}

}  // namespace

void check_exemptions(const Module& module, const PrecisionOptions& options) {
  if (!options.exempt.empty() && !options.lowers())
    fail("exempt has no effect without quantize or a precision of bf16");
  for (const std::string& pattern : options.exempt)
    if (!has_node(module, [&](const Node& node) { return matches(pattern, node); }))
      fail("exempt: no node's name matches '{}'; kiln verify lists the layers", pattern);
}

bool lower_precision(Graph& graph, const PrecisionOptions& options) {
  const NodeFilter is_allowed = [&](const Node& node) {
    return std::ranges::none_of(options.exempt,
                                [&](const std::string& pattern) { return matches(pattern, node); });
  };
  const bool has_quantized = options.quantize && quantize_weights(graph, *options.quantize, is_allowed);
  return (options.products == Precision::bf16 && use_bf16_products(graph, is_allowed)) || has_quantized;
}

}  // namespace kiln
