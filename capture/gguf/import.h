#pragma once

#include "kiln/capture/import_options.h"
#include "kiln/ir/module.h"

namespace kiln {

/// A language model, with the entry points of docs/generation.md. `path` may be any part of a split file.
Module import_gguf(const std::string& path, const ImportOptions& options = {});

}  // namespace kiln
