#include "kiln/tools/inspect/html.h"

namespace kiln::tools {

std::string Html::safe(std::string_view text) {
  std::string escaped;
  for (const char letter : text)
    escaped += std::string_view("<>&\"'").find(letter) == std::string_view::npos
                   ? std::string{letter}
                   : fmt::format("&#{};", int{letter});
  return escaped;
}

Html Html::table(std::string_view alignments, const std::vector<std::vector<std::string>>& rows) {
  Html body;
  for (const std::vector<std::string>& row : rows) {
    Html cells;
    for (size_t column = 0; column < row.size(); ++column)
      cells += of("<{0} class={1}>{2}</{0}>", &row == rows.data() ? "th" : "td",
                  alignments[column] == '>' ? "number" : "text", row[column]);
    body += of("<tr>{}</tr>\n", cells);
  }
  return of("<div class=table><table>\n{}</table></div>\n", body);
}

}  // namespace kiln::tools
