#include "kiln/tools/report/printing.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>

namespace kiln::tools {
namespace {

/// Never cuts within a character of UTF-8.
std::string shortened(const std::string& text, size_t width) {
  constexpr std::string_view gap = "...";
  if (text.size() <= width) return text;
  const auto continues = [&](size_t at) { return at < text.size() && (text[at] & 0xc0) == 0x80; };
  size_t head = (width - gap.size()) / 2, tail = text.size() - (width - gap.size() - head);
  while (head > 0 && continues(head)) --head;
  while (continues(tail)) ++tail;
  return text.substr(0, head) + std::string(gap) + text.substr(tail);
}

}  // namespace

std::string json_text(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace); }

std::string counted(size_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string lower_case(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return name;
}

std::string plain(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

void Table::print(const std::string& title, size_t most_columns) const {
  if (rows_.empty()) return;
  std::vector<size_t> widths(alignments_.size());
  for (const auto& row : rows_)
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  for (size_t total = std::accumulate(widths.begin(), widths.end(), 2 * widths.size()); total > most_columns;
       --total)
    --*std::ranges::max_element(widths);

  fmt::print("\n{}\n", shortened(title, most_columns));
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line += alignments_[i] == '<' ? fmt::format("  {:<{}}", shortened(row[i], widths[i]), widths[i])
                                    : fmt::format("  {:>{}}", row[i], widths[i]);
    fmt::print("{}\n", line.substr(0, line.find_last_not_of(' ') + 1));
  }
}

}  // namespace kiln::tools
