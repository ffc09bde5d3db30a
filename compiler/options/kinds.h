// Options that set one member, and read it back.
#pragma once

#include <algorithm>

#include "kiln/compiler/options/option.h"
#include "kiln/support/byte_sizes.h"
#include "kiln/support/concat.h"
#include "kiln/support/parse_number.h"

namespace kiln {

/// `help`, and the default if there is one.
std::string with_default(const std::string& help, const std::string& value);
std::string joined_by(std::string_view separator, std::span<const std::string_view> names);
std::vector<std::string> split_at_commas(const std::string& text);

/// Empty for no number.
std::string text_of(std::optional<int64_t> number);
std::string text_of_size(std::optional<int64_t> bytes);

Option flag_option(std::string name, bool& member, std::string help);

template <class Enum>
Option choice_option(const std::string& name, Enum& member, std::span<const std::string_view> names,
                     const std::string& help) {
  const auto set = [&member, names](const std::string& text) {
    const auto found = std::ranges::find(names, text == "true" ? "on" : text == "false" ? "off" : text);
    if (found == names.end()) fail("expected {}, got '{}'", joined_by("|", names), text);
    member = static_cast<Enum>(found - names.begin());
  };
  const auto get = [&member, names] { return std::string(names[static_cast<size_t>(member)]); };
  const bool fits_beside_name = names.size() <= 3;
  return {.name = name,
          .kind = Option::Kind::single,
          .value_name = fits_beside_name ? joined_by("|", names) : "NAME",
          .help = with_default(fits_beside_name ? help : help + ": " + comma_separated(names), get()),
          .set = set,
          .get = get};
}

template <class Member>
Option size_option(const std::string& name, Member& member, const std::string& help) {
  return {.name = name,
          .kind = Option::Kind::single,
          .value_name = "SIZE",
          .help = with_default(help, text_of_size(member)),
          .set = [&member](const std::string& text) { member = parse_byte_size(text); },
          .get = [&member] { return text_of(member); }};
}

template <class Member>
Option count_option(const std::string& name, Member& member, Bounds allowed, const std::string& help) {
  const auto set = [&member, allowed](const std::string& text) {
    const auto value = parse_number<int64_t>(text);
    if (!value || *value < allowed.min || *value > allowed.max)
      fail("expected a number from {} to {}, got '{}'", allowed.min, allowed.max, text);
    member = static_cast<int>(*value);
  };
  return {.name = name,
          .kind = Option::Kind::single,
          .value_name = "N",
          .help = with_default(help, text_of(member)),
          .set = set,
          .get = [&member] { return text_of(member); }};
}

}  // namespace kiln
