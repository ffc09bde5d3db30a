// Which values go to memory, and which pointwise nodes ride on an anchor. Every other node is computed
// inside the kernel that uses it.
#pragma once

#include <unordered_set>

#include "kiln/ir/graph.h"
#include "kiln/ir/shape/index_map.h"

namespace kiln::fusion {

/// Views to apply in turn, to bring a value into the shape that a kernel iterates over.
struct Step {
  Op view;
  const Value* store_if_stuck;  // storing this value makes the step possible
};
using Path = std::vector<Step>;

/// The step at which `map` stops being expressible, or else the map after them all.
std::variant<IndexMap, const Step*> follow(IndexMap map, const Path& path);

/// An anchor and what follows it, up to a stored value. No other value of it is used outside.
struct Epilogue {
  const Node* anchor;
  std::vector<const Node*> nodes;
  /// From each of its values back to the anchor's result: the inverse of the views on the way.
  std::unordered_map<const Value*, Path> paths_back;
};

class Groups {
 public:
  explicit Groups(const Graph& graph);

  bool is_stored(const Value* value) const { return stored_.contains(value); }
  void store(const Value* value);
  /// Null unless `value` ends an anchor's kernel.
  const Epilogue* epilogue_ending_in(const Value* value) const;

 private:
  /// Whether the kernel of `expression` may read `buffer`, going by what is stored so far.
  bool reads(const Value* expression, const Value* buffer) const;
  void store_operands(const Node& node);
  void grow_epilogue(const Node& anchor);
  bool absorb(Epilogue& epilogue, const Node& node) const;
  void store_shared_work(const Graph& graph);
  void store_long_expressions(const Graph& graph);

  std::unordered_map<const Node*, size_t> positions_;
  std::unordered_set<const Value*> stored_;
  std::unordered_map<const Value*, Epilogue> epilogues_;
  std::unordered_map<const Node*, const Node*> anchors_;  // of the nodes in epilogues
};

/// Whether the anchor reads its operands many times, and so needs them in memory rather than computed.
bool rereads(const Node& anchor);
/// Whether the anchor's kernel does the work of the node that makes an operand, as it reads that node's own.
bool reads_through(const Node& anchor, size_t operand);
/// Whether the anchor's kernel computes an operand from narrower numbers as it reads them.
bool decodes(const Node& anchor, size_t operand);
/// The earliest value from which such an anchor can read an operand through views alone, and those views.
std::pair<Value*, Path> earliest_base(const Node& anchor, size_t operand);

}  // namespace kiln::fusion
