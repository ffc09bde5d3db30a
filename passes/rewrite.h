// What the passes are written with.
#pragma once

#include "kiln/ir/analysis/matching.h"
#include "kiln/ir/builder.h"
#include "kiln/ir/interpret/folding.h"
#include "kiln/ir/primitives/generators.h"
#include "kiln/ir/primitives/movement.h"

namespace kiln {

/// Gives what should replace a node's one result, or null to leave it.
using Rule = std::function<Value*(const Builder&, const Node&)>;

/// Offers each node to the rule once, producers first.
bool rewrite(Graph& graph, const Rule& rule);

/// Replaces each `P` with its operand.
template <Primitive P>
bool drop_marks(Graph& graph) {
  return rewrite(graph,
                 [](const Builder&, const Node& node) { return node.as<P>() ? node.operand(0) : nullptr; });
}

/// Whether kernels make its result in passing, so that storing that would be a loss.
bool is_free(const Op& op);

}  // namespace kiln
