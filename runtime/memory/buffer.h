#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "kiln/runtime/memory/allocator.h"

namespace kiln::loader {

/// What kernels may assume of the arena, segments, variables and scratch.
inline constexpr size_t buffer_alignment = 64;

/// Asks for huge pages behind memory that starts at a page boundary.
void prefer_huge_pages(std::span<const std::byte> memory);

/// The system's pages are huge ones where they fit, and none is resident until it is touched.
class Buffer {
 public:
  explicit Buffer(const Allocator& allocator = {}) : allocator_(allocator) {}

  /// Keeps its memory if there is enough. The contents are lost.
  void resize(size_t size, size_t alignment = buffer_alignment);
  /// The same, for a size that may go on rising: the memory doubles.
  void grow(size_t size, size_t alignment = buffer_alignment);
  void assign(std::span<const std::byte> bytes, size_t alignment = buffer_alignment);

  /// These trade one permission for the other, and are only for the system's pages.
  void make_executable();
  void make_writable();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  struct Release {
    size_t size;
    decltype(Allocator::release) release;
    void* user_data;
    void operator()(std::byte* start) const { release(start, size, user_data); }
  };

  void acquire(size_t size);
  void map(size_t size);

  Allocator allocator_;
  std::unique_ptr<std::byte, Release> memory_{nullptr, Release{}};
  std::span<std::byte> usable_;  // The memory without its padding and guard.
  std::span<std::byte> bytes_;
};

}  // namespace kiln::loader
