#include "non_finite.h"

#include <cctype>
#include <cmath>

namespace server {

std::optional<std::string> quote_non_finite(std::string_view text) {
  std::string quoted;
  size_t copied = 0;
  bool is_in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '"') is_in_string = !is_in_string;
    if (text[at] == '\\')
      ++at;
    else if (!is_in_string && (text[at] == 'N' || text[at] == 'I')) {
      const size_t start = at > 0 && text[at - 1] == '-' ? at - 1 : at;
      while (at + 1 < text.size() && std::isalpha(static_cast<unsigned char>(text[at + 1]))) ++at;
      const std::string_view word = text.substr(start, at + 1 - start);
      if (!non_finite_value(word)) continue;
      quoted.append(text.substr(copied, start - copied)).append(1, '"').append(word).append(1, '"');
      copied = at + 1;
    }
  }
  if (copied == 0) return std::nullopt;
  return std::move(quoted.append(text.substr(copied)));
}

std::optional<double> non_finite_value(std::string_view word) {
  const bool is_negative = word.starts_with('-');
  if (is_negative) word.remove_prefix(1);
  if (word == "NaN") return NAN;
  if (word == "Infinity" || word == "Inf") return is_negative ? -INFINITY : INFINITY;
  return std::nullopt;
}

std::string_view non_finite_word(double value) {
  return std::isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity";
}

}  // namespace server
