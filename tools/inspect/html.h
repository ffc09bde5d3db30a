// Markup that cannot be confused with text: whatever is not Html is escaped on its way in.
#pragma once

#include <fmt/core.h>

#include <concepts>
#include <string>
#include <vector>

namespace kiln::tools {

class Html {
 public:
  Html() = default;

  template <class... Arguments>
  static Html of(const char* markup, const Arguments&... arguments) {
    return Html(fmt::format(fmt::runtime(markup), safe(arguments)...));
  }

  /// One character of `alignments` for each column, as for Table. The first row is the heading.
  static Html table(std::string_view alignments, const std::vector<std::vector<std::string>>& rows);

  void operator+=(const Html& more) { markup_ += more.markup_; }
  const std::string& markup() const { return markup_; }

 private:
  explicit Html(std::string markup) : markup_(std::move(markup)) {}

  static std::string safe(std::string_view text);
  static const std::string& safe(const Html& html) { return html.markup_; }
  template <class Number>
    requires std::is_arithmetic_v<Number>
  static Number safe(Number number) {
    return number;
  }

  std::string markup_;
};

}  // namespace kiln::tools
