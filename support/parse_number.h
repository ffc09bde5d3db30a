#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace kiln {

/// Nothing unless all of `text` is a decimal number that a `T` can hold.
template <class T>
std::optional<T> parse_number(std::string_view text) {
  T value{};
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data(), text.data() + text.size(), value) != std::from_chars_result{end, {}})
    return std::nullopt;
  return value;
}

}  // namespace kiln
