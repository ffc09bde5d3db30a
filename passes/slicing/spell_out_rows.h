#pragma once

#include "kiln/ir/graph.h"

namespace kiln::slicing {

/// Writes each chosen `normalize` and `softmax` as reductions and pointwise nodes, which can be sliced along
/// the axes that it works on.
bool spell_out_rows(Graph& graph, const std::function<bool(const Node&)>& is_chosen);

}  // namespace kiln::slicing
