#include "kiln/tools/kiln/arguments.h"

int main(int argc, char** argv) { return kiln::tools::run_kiln(argc, argv); }
