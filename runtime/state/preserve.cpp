#include "kiln/runtime/state/preserve.h"

#include "kiln/exec_format/fields.h"

namespace kiln::loader {
namespace {

struct Window {
  /// False once the journal wants no more.
  bool keep(uint32_t axis, uint64_t offset) const {
    if (axis == counts.size()) return journal.keep(storage, offset, bytes);
    const uint64_t stride = memory.value(strides[axis]);
    for (int64_t i = 0, count = memory.value(counts[axis]); i < count; ++i)
      if (!keep(axis + 1, offset + i * stride)) return false;
    return true;
  }

  const Memory& memory;
  Journal& journal;
  Storage storage;
  size_t bytes;
  const flatbuffers::Vector<uint32_t>&counts, &strides;
};

}  // namespace

void preserve(const fb::Preserve& step, const Memory& memory, Journal& journal) {
  const Window window{memory,
                      journal,
                      {step.start()->space() == fb::Space::Remote, step.start()->index()},
                      memory.size(step.bytes()),
                      exec_format::or_empty(step.counts()),
                      exec_format::or_empty(step.strides())};
  for (const uint32_t count : window.counts)
    if (memory.value(count) <= 0) return;
  if (window.bytes > 0) window.keep(0, memory.value(step.start()->offset()));
}

}  // namespace kiln::loader
