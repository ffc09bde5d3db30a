#include "kiln/runtime/execute/indices.h"

#include <cstring>

#include "kiln/exec_format/fields.h"
#include "kiln/runtime/execute/faults.h"
#include "kiln/runtime/failure.h"

namespace kiln::loader {

int64_t read_index(const std::byte* index, int64_t limit, bool wraps, const flatbuffers::String* source) {
  int64_t given = 0;
  std::memcpy(&given, index, sizeof given);
  const int64_t position = wraps && given < 0 && limit > 0 ? given + limit : given;
  if (position < 0 || position >= limit)
    refuse({exec_format::text_of(source), ": ", describe_bad_index(given, limit)});
  return position;
}

void check_indices(const fb::CheckIndices& step, const Memory& memory, const Frame* frame) {
  const size_t count = memory.size(step.count());
  const std::byte* indices = memory.fetch(*step.indices(), array_bytes(count, sizeof(int64_t)), frame);
  const int64_t limit = memory.value(step.limit());
  const bool wraps = step.wraps();
  const flatbuffers::String* source = step.source();
  for (size_t i = 0; i < count; ++i) read_index(indices + i * sizeof(int64_t), limit, wraps, source);
}

}  // namespace kiln::loader
