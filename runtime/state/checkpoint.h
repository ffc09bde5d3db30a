// A context's variables as a safetensors file.
#pragma once

#include "kiln/runtime/execute/context.h"

namespace kiln::loader {

/// Of several ranks, the first writes the file.
void save_variables(Context& context, const std::string& path);
/// Changes nothing unless the file holds exactly the context's variables.
void load_variables(Context& context, const std::string& path);

}  // namespace kiln::loader
