#pragma once

#include <string>

namespace kiln {

/// Bytes that change whenever the compiler's code or LLVM's does, even within one version: the hashes that
/// the linker left in the files that this process loaded them from.
std::string compiler_build_id();

}  // namespace kiln
