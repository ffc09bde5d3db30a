#pragma once

#include <cstddef>

namespace kiln::loader {

/// Where buffers get their memory: from the application's functions, or else straight from the system.
struct Allocator {
  void* (*allocate)(size_t bytes, size_t alignment, void* user_data) = nullptr;
  void (*release)(void* memory, size_t bytes, void* user_data) = nullptr;
  void* user_data = nullptr;

  /// For tests of generated code, which sanitizers cannot see into. Every input (a copy of it), output,
  /// variable, segment and scratch area, and the arena, ends against a page that faults, as closely as its
  /// alignment allows. Memory that a kernel should write before reading starts out as NaNs.
  bool has_guard_pages = false;
};

inline constexpr Allocator guarded_allocator{.has_guard_pages = true};

}  // namespace kiln::loader
