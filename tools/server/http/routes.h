#pragma once

#include <string>
#include <string_view>

#include "kiln/server/calls/call.h"

namespace kiln::server {

/// What an HTTP request's first line asks for.
struct Route {
  Method method = Method::unknown;
  std::string model, version;
  bool is_post = false;  ///< Whether it must be a POST. Otherwise it must be a GET.
};

Route route_of(std::string_view target);

}  // namespace kiln::server
