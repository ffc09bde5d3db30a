#pragma once

#include "kiln/server/base/settings.h"

namespace kiln::server {

/// Exits if the arguments are wrong, or ask for help or the version.
Settings read_command_line(int argc, char** argv);

}  // namespace kiln::server
