#pragma once

#include <string>
#include <vector>

#include "kiln/runtime/load/load_options.h"

namespace kiln::fb {
struct Executable;
}

namespace kiln::loader {

/// The function for each custom op of the file: the latest that was registered, or else the loader's own.
/// Throws a Failure that names all those which have none.
std::vector<CustomOp> bind_custom_ops(const fb::Executable& executable, const std::string& file_name,
                                      const std::vector<CustomOp>& registered);

}  // namespace kiln::loader
