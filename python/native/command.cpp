// The entry point of a wheel's `kiln` command: see python/kiln-compiler/_kiln_commands.py.

#include "kiln/tools/kiln/arguments.h"

extern "C" [[gnu::visibility("default")]] int kiln_main(int argc, const char* const* argv) {
  return kiln::tools::run_kiln(argc, argv);
}
