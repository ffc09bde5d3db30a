#pragma once

#include <memory>

#include "kiln/runtime/streams/transport.h"

namespace kiln::loader {

/// Between the replicas of one process. A receiver copies straight from its sender.
std::unique_ptr<Transport> make_thread_transport();

/// Loads libkiln_mpi.so, from beside the loader or from the system's folders.
std::unique_ptr<Transport> open_mpi_transport();

}  // namespace kiln::loader
