#include "kiln/compiler/options/kinds.h"

#include <fmt/ranges.h>

#include <ranges>

namespace kiln {

std::string with_default(const std::string& help, const std::string& value) {
  return value.empty() ? help : fmt::format("{} (default: {})", help, value);
}

std::string joined_by(std::string_view separator, std::span<const std::string_view> names) {
  return fmt::format("{}", fmt::join(names, separator));
}

std::vector<std::string> split_at_commas(const std::string& text) {
  std::vector<std::string> items;
  for (const auto item : std::views::split(text, ',')) items.emplace_back(item.begin(), item.end());
  return items;
}

std::pair<std::string, std::string> split_assignment(const std::string& text, bool at_last) {
  const size_t equals = at_last ? text.rfind('=') : text.find('=');
  if (equals == std::string::npos || equals == 0) fail("expected NAME=VALUE, got '{}'", text);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

std::string text_of(std::optional<int64_t> number) { return number ? std::to_string(*number) : ""; }

std::string text_of_size(std::optional<int64_t> bytes) {
  constexpr int64_t kib = 1 << 10;
  return bytes && *bytes % kib == 0 ? fmt::format("{}KiB", *bytes / kib) : text_of(bytes);
}

Option flag_option(std::string name, bool& member, std::string help) {
  const auto set = [&member](const std::string& text) {
    if (text != "true" && text != "false") fail("expected true or false, got '{}'", text);
    member = text == "true";
  };
  return {.name = std::move(name),
          .kind = Option::Kind::flag,
          .help = std::move(help),
          .set = set,
          .get = [&member] { return member; }};
}

}  // namespace kiln
