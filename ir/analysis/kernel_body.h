#pragma once

#include "kiln/ir/graph.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln {

/// The parts of a `fused` node's body. The body reads its inputs only through `view` and `gather`, which
/// with `iota` are the leaves of pointwise expressions. Each operand of the anchor, if there is one, is
/// such an expression, and so is the result, which may also use the anchor. An `update` may store it,
/// or, where there is no anchor, a `scatter` whose indices are one more such expression. Where an anchor
/// makes whole rows at a time, a `round_rows` may take the place of those two. A `dequantize` may stand
/// between an input and the leaf that reads it, and a product's weights may have an `unpack` for a leaf.
struct KernelBody {
  explicit KernelBody(const Graph& graph);

  const Graph& graph;
  const Node* anchor = nullptr;
  const Node* scatter = nullptr;
  const Node* rounding = nullptr;  // of the result, after another anchor
  const Value* result = nullptr;
  IndexMap store;                  // where `result` goes in the output
  std::optional<int> destination;  // the input that the output must start as
  bool tracks_range = false;       // as `update` has it

  /// The index maps of an expression's leaves.
  std::vector<IndexMap> maps_under(const Value* expression) const;
  /// Those of the result's expression, and `store`.
  std::vector<IndexMap> result_maps() const;
  /// How many of an expression's gathers have indices that vary along an axis.
  int gathers_along(const Value* expression, int64_t axis) const;
  /// The vector instructions that an expression takes, roughly.
  int cost_of(const Value* expression) const;
  /// Whether the output may take the place of an input that nothing needs afterwards.
  bool may_overwrite(int input) const;
  /// The nodes that can fail at run time; a fault names one by its position here.
  std::vector<const Node*> fallible_nodes() const;

 private:
  std::vector<const Node*> nodes_under(const Value* expression) const;
};

/// The `unpack` that a product's weights are, or that they are computed from element by element; else null.
const Value* unpacked_leaf(const Value* weights);

/// An anchor's operand that is nothing but a view: the input that it reads, and how.
struct StridedOperand {
  explicit StridedOperand(const Value* operand);

  const Value* base;
  IndexMap map;
};

}  // namespace kiln
