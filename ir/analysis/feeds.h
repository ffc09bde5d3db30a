#pragma once

#include "kiln/ir/graph.h"

namespace kiln {

/// A stream is declared by its uses, and may have any number of them.
struct Feed {
  std::string name;
  TensorType type;
  int64_t depth;
  bool is_outfeed = false;
  bool keeps_last = false;

  bool operator==(const Feed&) const = default;
};

/// In order of first use. Throws an Error if the uses of one disagree.
std::vector<Feed> feeds_of(const Graph& graph);

}  // namespace kiln
