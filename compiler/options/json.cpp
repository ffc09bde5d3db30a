#include <nlohmann/json.hpp>

#include <algorithm>

#include "kiln/compiler/options/option.h"
#include "kiln/support/limits.h"
#include "kiln/support/spelling.h"

namespace kiln {
namespace {

using nlohmann::json;

std::string as_text(const json& value, std::string_view separator) {
  if (value.is_string()) return value;
  if (value.is_number() || value.is_boolean()) return value.dump();
  if (!value.is_array()) fail("expected a string, a number or a list, got {}", value.dump());
  std::string text;
  for (const json& item : value)
    text += fmt::format("{}{}", text.empty() ? "" : separator, as_text(item, separator));
  return text;
}

void apply_value(const Option& option, const json& value) {
  if (value.is_null() && (option.kind == Option::Kind::single || option.kind == Option::Kind::record)) return;
  if (option.kind == Option::Kind::record) {
    option.set(value.dump());
  } else if (option.kind == Option::Kind::flag) {
    if (!value.is_boolean()) fail("expected true or false, got {}", value.dump());
    option.set(value.dump());
  } else if (option.kind == Option::Kind::single) {
    option.set(as_text(value, ","));
  } else if (value.is_object()) {
    for (const auto& [name, item] : value.items()) option.set(name + '=' + as_text(item, ":"));
  } else {
    for (const json& item : value.is_array() ? value : json::array({value})) option.set(as_text(item, ""));
  }
}

bool refuse_deep_nesting(int depth, json::parse_event_t /*event*/, json& /*value*/) {
  if (depth > deepest_body) fail("the options are nested more than {} deep", deepest_body);
  return true;
}

/// JSON and Python may have underscores for hyphens, and are answered in kind.
const Option& find_option(const OptionTable& table, const std::string& key) {
  std::vector<std::string> names;
  for (const Option& option : table) {
    std::string& name = names.emplace_back(option.name);
    if (key.find('-') == std::string::npos) std::ranges::replace(name, '-', '_');
    if (key == name) return option;
  }
  fail("{}", unknown_name("option", key, names));
}

}  // namespace

void apply_json(const OptionTable& table, std::string_view text) {
  json settings;
  try {
    settings = json::parse(text, refuse_deep_nesting, true, /*ignore_comments=*/true);
  } catch (const json::exception& error) {
    const std::string_view message = error.what();
    fail("not valid JSON: {}", message.substr(message.find("] ") + 2));
  }
  if (!settings.is_object()) fail("expected a JSON object of options, got {}", settings.type_name());
  for (const auto& [key, value] : settings.items()) {
    const Option& option = find_option(table, key);
    try {
      apply_value(option, value);
    } catch (const Error& error) {
      fail("{}: {}", key, error.what());
    }
  }
}

std::string to_json(const OptionTable& table, const OptionTable& defaults) {
  json settings = json::object();
  for (size_t i = 0; i < table.size(); ++i) {
    const Option::Value value = table[i].get();
    if (!table[i].is_always_recorded && value == defaults[i].get()) continue;
    json& setting = settings[table[i].name] = std::visit([](const auto& each) { return json(each); }, value);
    if (table[i].kind == Option::Kind::record) setting = json::parse(setting.get<std::string>());
  }
  return settings.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace kiln
