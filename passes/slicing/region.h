#pragma once

#include "kiln/ir/slices/needs.h"

namespace kiln::slicing {

/// A node that runs slice by slice.
struct Member {
  std::optional<Cut> cut;  // of its result; nothing if that is a total over the slices
  SliceRule rule;
  Dim rows;      // in all its slices together
  int64_t rate;  // how many of them go with one step of the loop. A stride of 2 halves it.
};

/// The nodes that a cut of one value reaches, in both directions.
class Region {
 public:
  Region(const Value* seed, const Cut& cut);

  size_t size() const { return members_.size(); }
  /// Null for any other node, and for no node.
  const Member* find(const Node* node) const;
  /// Whether a member can take an operand's slices as they are made. Otherwise all of it must be there first.
  bool streams(const Node& node, size_t operand) const;

  /// Without the members before the first value that `is_large`, and after the last.
  Region trimmed(const Graph& graph, const std::function<bool(const Value*)>& is_large) const;

 private:
  void reduce_rates();

  std::unordered_map<const Node*, Member> members_;
};

}  // namespace kiln::slicing
