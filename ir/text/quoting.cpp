#include "kiln/ir/text/quoting.h"

#include <fmt/core.h>

#include <algorithm>

namespace kiln {

std::string quote(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    if ((c >= 0 && c < ' ') || c == '\x7f')
      quoted += fmt::format("\\x{:02x}", c);
    else
      quoted += c;
  }
  return quoted + '"';
}

std::string quote_unless_identifier(std::string_view text) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const auto is_word = [&](char c) {
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  const bool is_identifier = !text.empty() && !is_digit(text[0]) && std::ranges::all_of(text, is_word);
  return is_identifier ? std::string(text) : quote(text);
}

}  // namespace kiln
