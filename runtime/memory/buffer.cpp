#include "kiln/runtime/memory/buffer.h"

#include <algorithm>

#include "kiln/exec_format/container.h"
#include "kiln/os/pages.h"
#include "kiln/runtime/failure.h"

namespace kiln::loader {

using exec_format::align_up;
using exec_format::huge_page_bytes;

namespace {

void protect(std::span<std::byte> pages, Access access) {
  if (const char* refusal = protect_pages(pages, access))
    throw Failure(KILN_SYSTEM_ERROR, {"cannot set the permissions of memory: ", refusal});
}

void unmap(void* start, size_t size, void* /*unused*/) {
  unmap_pages({static_cast<std::byte*>(start), size});
}

[[noreturn]] void report_shortage(size_t size) {
  throw Failure(KILN_OUT_OF_MEMORY, {"cannot allocate ", size, " bytes"});
}

}  // namespace

void prefer_huge_pages(std::span<const std::byte> memory) {
  if (memory.size() >= huge_page_bytes) advise(memory, Advice::huge_pages);
}

void Buffer::acquire(size_t size) {
  if (!allocator_.allocate) return map(size);
  size = align_up(size, buffer_alignment);
  void* start = allocator_.allocate(size, buffer_alignment, allocator_.user_data);
  if (!start) report_shortage(size);
  decltype(memory_) memory(static_cast<std::byte*>(start), {size, allocator_.release, allocator_.user_data});
  if (reinterpret_cast<uintptr_t>(start) % buffer_alignment != 0)
    throw Failure(KILN_INVALID_ARGUMENT,
                  {"the allocator gave memory that is not aligned to ", buffer_alignment, " bytes"});
  memory_ = std::move(memory);
  usable_ = {memory_.get(), size};
}

void Buffer::map(size_t size) {
  const size_t page = page_bytes();
  const size_t usable = exec_format::mapped_bytes(size, page);
  const size_t alignment = usable >= huge_page_bytes ? huge_page_bytes : page;
  const size_t total = usable + (alignment - page) + (allocator_.has_guard_pages ? page : 0);

  std::byte* start = map_pages(total, Residency::when_touched);
  if (!start) report_shortage(size);
  memory_ = {start, Release{total, unmap, nullptr}};
  const auto address = reinterpret_cast<uintptr_t>(start);
  usable_ = {memory_.get() + (align_up(address, alignment) - address), usable};
  // Where huge pages are the system's default, one could otherwise reach into the padding.
  if (alignment > page) advise({start, total}, Advice::small_pages);
  prefer_huge_pages(usable_);
  if (allocator_.has_guard_pages) protect({usable_.data() + usable, page}, Access::none);
}

void Buffer::resize(size_t size, size_t alignment) {
  if (size > usable_.size() || !memory_) acquire(std::max<size_t>(size, 1));
  bytes_ = (allocator_.has_guard_pages ? usable_.last(align_up(size, alignment)) : usable_).first(size);
  if (allocator_.has_guard_pages) std::ranges::fill(bytes_, std::byte{0xff});
}

void Buffer::grow(size_t size, size_t alignment) {
  if (size > usable_.size()) acquire(std::max(size, 2 * usable_.size()));
  resize(size, alignment);
}

void Buffer::assign(std::span<const std::byte> bytes, size_t alignment) {
  resize(bytes.size(), alignment);
  std::ranges::copy(bytes, bytes_.begin());
}

void Buffer::make_writable() { protect(usable_, Access::read_write); }

void Buffer::make_executable() {
  protect(usable_, Access::read_execute);
  char* code = reinterpret_cast<char*>(bytes_.data());
  __builtin___clear_cache(code, code + bytes_.size());
}

}  // namespace kiln::loader
