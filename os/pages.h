// Memory that comes straight from the system, in whole pages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace kiln {

size_t page_bytes();

/// The whole pages that hold `part`, which lies in a mapping.
std::span<std::byte> pages_around(std::span<const std::byte> part);

enum class Residency : uint8_t { when_touched, at_once };

/// Zeros that can be read and written. Null if the system has none to give.
std::byte* map_pages(size_t bytes, Residency residency);
void unmap_pages(std::span<const std::byte> pages);
/// Puts the pages in the place of those at `destination`, at one stroke. False if it cannot.
bool move_pages(std::span<std::byte> pages, std::byte* destination);

enum class Access : uint8_t { none, read, read_write, read_execute };

/// Null, or the system's reason for refusing.
const char* protect_pages(std::span<std::byte> pages, Access access);

enum class Advice : uint8_t { huge_pages, small_pages, in_core_dumps, not_in_core_dumps, not_needed };

/// The system may ignore it.
void advise(std::span<const std::byte> pages, Advice advice);

}  // namespace kiln
