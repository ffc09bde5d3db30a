// Indices that the loader reads itself.
#pragma once

#include "kiln/runtime/memory/memory.h"

namespace kiln::loader {

/// The position on an axis of size `limit` that the i64 at `index` names. A bad one fails the run.
int64_t read_index(const std::byte* index, int64_t limit, bool wraps, const flatbuffers::String* source);

void check_indices(const fb::CheckIndices& step, const Memory& memory, const Frame* frame);

}  // namespace kiln::loader
