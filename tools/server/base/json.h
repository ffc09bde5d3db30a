#pragma once

#include <nlohmann/json.hpp>

#include <string>

namespace kiln::server {

using nlohmann::json;

/// Names may be any bytes, and JSON must be UTF-8.
inline std::string to_text(const json& value, bool only_ascii = false) {
  return value.dump(-1, ' ', only_ascii, json::error_handler_t::replace);
}

inline std::string as_utf8(const std::string& bytes) { return json::parse(to_text(bytes)); }

}  // namespace kiln::server
