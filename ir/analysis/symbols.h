// Which symbols a node needs, and which it gives a value while the program runs.
#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// The symbols that the nodes after this one may use.
Shape defined_symbols(const Op& op);

/// The symbols that must have their values before the op or the graph runs, in order of appearance.
Shape free_symbols(const Op& op);
Shape free_symbols(const Graph& graph);

/// Calls `visit` with each dimension of an attribute, other than those inside a body.
void for_each_dim(const Attribute& attribute, const std::function<void(Dim&)>& visit);

/// Whether `dim` depends on any of `symbols`.
bool mentions(Dim dim, const Shape& symbols);

/// Hands out each of a graph's checks as soon as its symbols have their values.
class PendingChecks {
 public:
  explicit PendingChecks(const Graph& graph);

  /// Those that can be made now that `node` has run; for null, at the start.
  std::vector<const Check*> take_ready(const Node* node);

 private:
  std::vector<const Check*> pending_;
  Shape undefined_;
};

}  // namespace kiln
