#pragma once

#include <string>
#include <string_view>

namespace kiln::tools {

/// The name of a tensor's .npy file: distinct for each tensor, and never a path. It is the tensor's name with
/// '/', '%', control characters and a leading '.' written as %XX. A name too long for a file is cut short
/// and ends in its hash.
std::string npy_file_name(std::string_view tensor_name);

}  // namespace kiln::tools
