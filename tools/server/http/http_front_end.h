#pragma once

#include <memory>

#include "kiln/server/net/front_end.h"
#include "kiln/server/service/service.h"

namespace kiln::server {

/// Beyond `most_connections`, each new one takes the descriptor of the one that has been idle the longest.
std::unique_ptr<FrontEnd> start_http(Environment& environment, Service& service, int most_connections);

}  // namespace kiln::server
