// The `kiln` command as a function, which both the program and the Python package call.
#pragma once

namespace kiln::tools {

/// Gives the exit status.
int run_kiln(int argc, const char* const* argv);

}  // namespace kiln::tools
