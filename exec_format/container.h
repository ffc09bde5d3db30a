// The bytes around the FlatBuffer. docs/file-format.md describes them.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>

namespace kiln::exec_format {

static_assert(std::endian::native == std::endian::little);

/// As in PNG, the first byte and the line ends show up a transfer in text mode.
inline constexpr std::array<char, 8> file_magic{'\x89', 'K', 'I', 'L', 'N', '\r', '\n', '\x1a'};
inline constexpr uint64_t format_version = 1;

inline constexpr uint64_t segment_alignment = 4096;
inline constexpr uint64_t huge_page_bytes = 2 << 20;
/// A read from a remote segment takes the whole of each block that it touches.
inline constexpr uint32_t remote_block_bytes = 16 << 10;
/// The loader's undo log grows in these pieces, and takes this much more for each run of bytes that it keeps.
inline constexpr uint32_t journal_chunk_bytes = 64 << 10, journal_record_bytes = 24;
inline constexpr uint32_t most_io_workers = 64;
inline constexpr uint32_t most_replicas = 1024;
inline constexpr uint32_t most_stages = 256;
/// Of any queue, and of a batch of a pipeline.
inline constexpr uint32_t deepest_queue = 1024;
inline constexpr uint32_t most_packed_bytes = 1 << 30;

struct Header {
  std::array<char, 8> magic = file_magic;
  uint64_t version = format_version;
  uint64_t file_bytes = 0;
  uint64_t description_bytes = 0;  ///< The FlatBuffer, which follows the header.
  uint64_t data_offset = 0;        ///< What the segments' offsets count from.
  uint64_t description_checksum = 0;
  uint64_t reserved = 0;
  uint64_t header_checksum = 0;  ///< Of the fields above.
};
static_assert(sizeof(Header) == 64);

/// XXH3-64.
uint64_t checksum(std::span<const std::byte> bytes);

/// What `header.header_checksum` should be.
uint64_t checksum(const Header& header);

constexpr uint64_t divide_up(uint64_t value, uint64_t unit) { return value / unit + (value % unit != 0); }
constexpr uint64_t align_up(uint64_t value, uint64_t unit) { return divide_up(value, unit) * unit; }

/// What the loader maps for a buffer. A last huge page is worth having when at least half of it is used.
constexpr uint64_t mapped_bytes(uint64_t size, uint64_t page = segment_alignment) {
  return align_up(size, size % huge_page_bytes >= huge_page_bytes / 2 ? huge_page_bytes : page);
}

/// Whether `size` bytes at `offset` end at or before `limit`.
constexpr bool fits(uint64_t offset, uint64_t size, uint64_t limit) {
  return offset <= limit && size <= limit - offset;
}

}  // namespace kiln::exec_format
