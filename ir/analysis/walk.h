#pragma once

#include "kiln/ir/module.h"

namespace kiln {

/// Visits the nodes of a graph and of its control flow's bodies, a shared body once for each use.
void for_each_node(const Graph& graph, const std::function<void(const Node&)>& visit);
void for_each_node(const Module& module, const std::function<void(const Node&)>& visit);

/// Whether any node passes `test`, in any entry point, body or kernel.
bool has_node(const Module& module, const std::function<bool(const Node&)>& test);

}  // namespace kiln
