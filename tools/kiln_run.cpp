#include "kiln/tools/cli/command_line.h"

int main(int argc, char** argv) {
  return kiln::tools::run_main(argc, argv, "kiln-run", "Runs a .kiln file on .npy inputs.",
                               [](CLI::App& app) { kiln::tools::define_run_command(app); });
}
