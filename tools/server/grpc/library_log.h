#pragma once

#include "kiln/server/base/log.h"

namespace kiln::server {

/// Sends gRPC's own messages to the log, in the place of standard error.
void log_library_messages(Log& log);

}  // namespace kiln::server
