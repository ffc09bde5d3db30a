#pragma once

#include <cstdint>
#include <string_view>

#include "kiln/exec_format/reader.h"

namespace kiln::loader {

/// The index of the image for `target`. If that is empty, the one that the environment variable KILN_TARGET
/// names, or else the first that this CPU can run.
uint32_t choose_image(const exec_format::Reader& file, std::string_view target);

}  // namespace kiln::loader
