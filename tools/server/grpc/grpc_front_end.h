#pragma once

#include <memory>

#include "kiln/server/net/front_end.h"
#include "kiln/server/service/service.h"

namespace kiln::server {

/// It turns new connections away while the process has `most_descriptors` open. Throws in a build without
/// gRPC.
std::unique_ptr<FrontEnd> start_grpc(Environment& environment, Service& service, int listener,
                                     int most_descriptors);

}  // namespace kiln::server
