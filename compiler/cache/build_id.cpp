#include "kiln/compiler/cache/build_id.h"

#include <link.h>

#include <algorithm>
#include <span>

#include "kiln/support/fail.h"

namespace kiln {
namespace {

using Segment = ElfW(Phdr);
using Note = ElfW(Nhdr);

std::span<const Segment> segments_of(const dl_phdr_info& file) { return {file.dlpi_phdr, file.dlpi_phnum}; }

bool holds_this_code(const dl_phdr_info& file) {
  const uintptr_t address = reinterpret_cast<uintptr_t>(&compiler_build_id) - file.dlpi_addr;
  return std::ranges::any_of(segments_of(file), [&](const Segment& segment) {
    return segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_memsz;
  });
}

/// Empty if the file has none.
std::string_view build_id_of(const dl_phdr_info& file) {
  for (const Segment& segment : segments_of(file)) {
    if (segment.p_type != PT_NOTE) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the dynamic linker gives addresses as integers.
    const auto* notes = reinterpret_cast<const char*>(file.dlpi_addr + segment.p_vaddr);
    const auto aligned = [step = std::max<size_t>(segment.p_align, 4)](size_t offset) {
      return (offset + step - 1) / step * step;
    };
    for (size_t offset = 0; offset + sizeof(Note) <= segment.p_memsz;) {
      const auto& note = *reinterpret_cast<const Note*>(notes + offset);
      const size_t contents = aligned(offset + sizeof(Note) + note.n_namesz);
      if (note.n_type == NT_GNU_BUILD_ID) return {notes + contents, note.n_descsz};
      offset = aligned(contents + note.n_descsz);
    }
  }
  return {};
}

}  // namespace

std::string compiler_build_id() {
  struct Found {
    std::string_view kiln, llvm;
  } found;
  dl_iterate_phdr(
      [](dl_phdr_info* file, size_t /*size*/, void* data) {
        auto& ids = *static_cast<Found*>(data);
        if (holds_this_code(*file)) ids.kiln = build_id_of(*file);
        if (std::string_view(file->dlpi_name).find("libLLVM") != std::string_view::npos)
          ids.llvm = build_id_of(*file);
        return 0;
      },
      &found);
  if (found.kiln.empty())
    fail("the compile cache needs a program linked with --build-id; set KILN_CACHE=off");
  return std::string(found.kiln).append(found.llvm);
}

}  // namespace kiln
