#pragma once

#include "kiln/capture/gguf/settings.h"
#include "kiln/ir/module.h"

namespace kiln::gguf {

/// The file's model as the decoder of generation/decoder.h, for up to `context` tokens.
Module capture_decoder(const File& file, const Settings& settings, int64_t context);

}  // namespace kiln::gguf
