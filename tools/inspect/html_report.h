#pragma once

#include "kiln/tools/report/printing.h"

namespace kiln::tools {

/// One page, with no scripts and no links, from what `describe_executable` gave.
std::string html_report(const std::string& file_name, const Json& description);

}  // namespace kiln::tools
