// What the search for an error budget chose and measured, in words and tables for the terminal and the page.
#pragma once

#include <optional>

#include "kiln/tools/report/printing.h"

namespace kiln::tools {

struct ErrorBudget {
  using Rows = std::vector<std::vector<std::string>>;

  /// Nothing unless the options of the described file hold a measurement or name formats.
  static std::optional<ErrorBudget> of(const Json& description);

  std::string title;
  std::vector<std::string> sentences;
  Rows formats, errors, products;  // each with its headings, or empty
};

}  // namespace kiln::tools
