#include "kiln/os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace kiln {
namespace {

int flags_for(Access access) {
  switch (access) {
    case Access::none: break;
    case Access::read: return PROT_READ;
    case Access::read_write: return PROT_READ | PROT_WRITE;
    case Access::read_execute: return PROT_READ | PROT_EXEC;
  }
  return PROT_NONE;
}

int number_of(Advice advice) {
  switch (advice) {
    case Advice::huge_pages: return MADV_HUGEPAGE;
    case Advice::small_pages: return MADV_NOHUGEPAGE;
    case Advice::in_core_dumps: return MADV_DODUMP;
    case Advice::not_in_core_dumps: return MADV_DONTDUMP;
    case Advice::not_needed: return MADV_DONTNEED;
  }
  return MADV_NORMAL;
}

}  // namespace

size_t page_bytes() { return getpagesize(); }

std::span<std::byte> pages_around(std::span<const std::byte> part) {
  const size_t page = page_bytes(), before = reinterpret_cast<uintptr_t>(part.data()) % page;
  return {const_cast<std::byte*>(part.data()) - before, (before + part.size() + page - 1) / page * page};
}

std::byte* map_pages(size_t bytes, Residency residency) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (residency == Residency::at_once ? MAP_POPULATE : 0);
  void* start = mmap(nullptr, bytes, flags_for(Access::read_write), flags, -1, 0);
  return start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start);
}

void unmap_pages(std::span<const std::byte> pages) {
  munmap(const_cast<std::byte*>(pages.data()), pages.size());
}

bool move_pages(std::span<std::byte> pages, std::byte* destination) {
  return mremap(pages.data(), pages.size(), pages.size(), MREMAP_MAYMOVE | MREMAP_FIXED, destination) !=
         MAP_FAILED;
}

const char* protect_pages(std::span<std::byte> pages, Access access) {
  return mprotect(pages.data(), pages.size(), flags_for(access)) == 0 ? nullptr : std::strerror(errno);
}

void advise(std::span<const std::byte> pages, Advice advice) {
  madvise(const_cast<std::byte*>(pages.data()), pages.size(), number_of(advice));
}

}  // namespace kiln
