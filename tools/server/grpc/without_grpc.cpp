#include <stdexcept>

#include "kiln/server/grpc/grpc_front_end.h"

namespace kiln::server {

std::unique_ptr<FrontEnd> start_grpc(Environment& /*environment*/, Service& /*service*/, int /*listener*/,
                                     int /*most_descriptors*/) {
  throw std::runtime_error("--grpc-port: this kiln-server has been built without gRPC");
}

}  // namespace kiln::server
