#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// What is known, when a run starts, of the sizes that it will find out: those with a symbol that a node
/// defines, or a loop's index.
class LateSizes {
 public:
  LateSizes() = default;
  explicit LateSizes(const Graph& entry) { add(entry); }

  /// Learns the symbols that the graph defines.
  void add(const Graph& graph);

  bool is_late(Dim dim) const;
  /// In the free dimensions alone; nothing if there is no bound.
  std::optional<Dim> upper_bound(Dim dim) const { return range_of(dim).most; }
  /// What a buffer of this size takes of the arena; nothing if it is late and has no useful bound.
  std::optional<Dim> room_for(Dim bytes) const;

  struct Range {
    std::optional<Dim> least, most;
  };

 private:
  void define(Dim symbol, std::optional<Dim> most);
  Range range_of(Dim dim) const;

  std::unordered_map<Dim, Range> ranges_;
};

}  // namespace kiln
