#include "kiln/server/http/routes.h"

#include <array>
#include <charconv>
#include <optional>
#include <vector>

namespace kiln::server {
namespace {

struct Pattern {
  std::string_view path;
  Method method;
  bool is_post = false;
};

/// "/versions/N" may follow the name of a model under /v2/models. The first that matches counts.
constexpr std::array patterns{
    Pattern{"/v2/models/*/infer", Method::infer, true},
    Pattern{"/v2/models/*/generate", Method::generate, true},
    Pattern{"/v2/models/*/generate_stream", Method::generate_stream, true},
    Pattern{"/v2/health/live", Method::live},
    Pattern{"/v2/health/ready", Method::ready},
    Pattern{"/metrics", Method::metrics},
    Pattern{"/v2", Method::server_metadata},
    Pattern{"/v2/models/stats", Method::statistics},
    Pattern{"/v2/models/*", Method::model_metadata},
    Pattern{"/v2/models/*/ready", Method::model_ready},
    Pattern{"/v2/models/*/config", Method::model_config},
    Pattern{"/v2/models/*/stats", Method::statistics},
    Pattern{"/v2/repository/index", Method::index, true},
    Pattern{"/v2/repository/models/*/load", Method::load, true},
    Pattern{"/v2/repository/models/*/unload", Method::unload, true},
};

/// Takes "/segment" off the front of a path.
std::string_view take_segment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find('/', 1));
  path.remove_prefix(segment.size());
  return segment.substr(!segment.empty());
}

std::string unescaped(std::string_view segment) {
  std::string text;
  for (size_t at = 0; at < segment.size(); ++at) {
    const std::string_view digits = segment.substr(at + 1, 2);
    uint8_t byte = 0;
    const bool is_escape = segment[at] == '%' &&
                           std::from_chars(digits.begin(), digits.end(), byte, 16).ptr - digits.begin() == 2;
    text += is_escape ? static_cast<char>(byte) : segment[at];
    at += is_escape ? 2 : 0;
  }
  return text;
}

std::optional<Route> match(const Pattern& pattern, std::string_view path) {
  Route route{.method = pattern.method, .is_post = pattern.is_post};
  for (std::string_view expected = pattern.path; !expected.empty();) {
    const std::string_view wanted = take_segment(expected), given = take_segment(path);
    if (wanted == "*" ? given.empty() : wanted != given) return std::nullopt;
    if (wanted != "*") continue;
    route.model = unescaped(given);
    if (pattern.path.starts_with("/v2/models/") && path.starts_with("/versions/")) {
      take_segment(path);
      route.version = unescaped(take_segment(path));
    }
  }
  return path.empty() ? std::optional(route) : std::nullopt;
}

}  // namespace

Route route_of(std::string_view target) {
  const std::string_view path = target.substr(0, target.find('?'));
  if (!path.starts_with('/')) return {};
  for (const Pattern& pattern : patterns)
    if (const std::optional<Route> route = match(pattern, path)) return *route;
  return {};
}

}  // namespace kiln::server
