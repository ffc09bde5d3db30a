#pragma once

#include <string>

#include "kiln/server/service/catalogue.h"

namespace kiln::server {

/// In Prometheus's text format.
std::string metrics_text(const Environment& environment, const Catalogue& catalogue);

}  // namespace kiln::server
