#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <string>
#include <vector>

#include "kiln/support/byte_sizes.h"

namespace kiln::tools {

using Json = nlohmann::ordered_json;

/// Indented, with any bytes of a name that are not UTF-8 replaced.
std::string json_text(const Json& json);

/// A string without its quotes, or a number.
std::string plain(const Json& value);

/// "1 step" or "2 steps".
std::string counted(size_t count, const std::string& noun);

/// For the names of the schema's enumerators.
std::string lower_case(std::string name);

/// Text in aligned columns.
class Table {
 public:
  /// One character for each column: '<' to align it left, '>' to align it right.
  explicit Table(std::string alignments) : alignments_(std::move(alignments)) {}

  void add(std::vector<std::string> row) { rows_.push_back(std::move(row)); }

  /// After a blank line and the title. An empty table prints nothing. If it would be wider than
  /// `most_columns`, its longest cells lose their middles.
  void print(const std::string& title, size_t most_columns = SIZE_MAX) const;

 private:
  std::string alignments_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace kiln::tools
