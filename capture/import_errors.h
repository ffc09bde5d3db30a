// What the importers' errors have in common.
#pragma once

#include <map>
#include <string>

#include "kiln/support/concat.h"

namespace kiln {

/// Such as "'x', 'y'", or "none".
template <class Names>
std::string quoted_names(const Names& names) {
  return names.empty()
             ? "none"
             : comma_separated(names, [](const std::string& name) { return concat({"'", name, "'"}); });
}

/// Collects the operators that an importer lacks, so that one error can name them all.
class UnsupportedOperators {
 public:
  void add(const std::string& name, const std::string& node);
  /// Each with its number of nodes and the first of them. Empty if there are none.
  std::string text() const;

 private:
  struct Uses {
    int64_t count = 0;
    std::string first_node;
  };

  std::map<std::string, Uses> uses_;
};

}  // namespace kiln
