#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// The order of effects, and two more. A kernel that turns a variable's value into its next one follows the
/// earlier nodes that read that value. It can then work in place, where otherwise the variable would be
/// copied twice. And large writes to state follow all that can fail, unless that needs them.
EffectOrder scheduling_dependencies(const Graph& graph);

/// `roots` and all that must run before them, each just before what first needs it. Null roots are skipped.
std::vector<const Node*> with_ancestors(const std::vector<const Node*>& roots, const EffectOrder& effects);

}  // namespace kiln
