// What `describe_executable` gave, as tables on standard output.
#pragma once

#include "kiln/tools/report/printing.h"

namespace kiln::tools {

void print_report(const std::string& file_name, const Json& report);

/// Only what the compiler chose: the stages, how the file keeps to its budget, and the narrow formats.
void print_brief_report(const Json& report);

}  // namespace kiln::tools
