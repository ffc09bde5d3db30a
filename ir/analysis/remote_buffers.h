#pragma once

#include "kiln/ir/module.h"

namespace kiln {

/// A remote buffer is declared by its uses.
struct RemoteBuffer {
  TensorType type;  // of one entry
  int64_t entries;
};

/// Throws an Error if the uses of one disagree with each other, or with the variable of its name.
std::map<std::string, RemoteBuffer> remote_buffers_of(const Module& module);

}  // namespace kiln
