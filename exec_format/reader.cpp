#include "kiln/exec_format/reader.h"

#include <zstd.h>

#include <algorithm>
#include <cstring>

#include "kiln/exec_format/container.h"
#include "kiln/exec_format/fields.h"
#include "kiln/exec_format/verify.h"
#include "kiln/support/concat.h"
#include "kiln/support/error.h"
#include "kiln/support/git_lfs.h"

namespace kiln::exec_format {
namespace {

Header read_header(std::span<const std::byte> bytes) {
  if (bytes.empty()) refuse({"expected a Kiln executable, but the file is empty"});
  refuse_git_lfs_pointer(bytes);
  if (std::memcmp(bytes.data(), file_magic.data(), std::min(bytes.size(), file_magic.size())) != 0)
    refuse({"not a Kiln executable; 'kiln compile' makes one from a model"});
  if (bytes.size() < sizeof(Header))
    refuse({"truncated: expected at least ", sizeof(Header), " bytes, found ", bytes.size()});

  Header header;
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.header_checksum != checksum(header)) refuse({"damaged: the header's checksum is wrong"});
  if (header.version != format_version)
    refuse({"expected format version ", format_version, ", found ", header.version,
            header.version > format_version ? "; the file needs a newer Kiln" : ""});
  if (header.file_bytes != bytes.size())
    refuse({bytes.size() < header.file_bytes ? "truncated" : "damaged", ": expected ", header.file_bytes,
            " bytes, found ", bytes.size()});
  if (!fits(sizeof header, header.description_bytes, header.data_offset) ||
      header.data_offset > header.file_bytes || header.data_offset % segment_alignment != 0)
    refuse({"invalid executable: the header's sizes disagree"});
  return header;
}

}  // namespace

Reader::Reader(std::span<const std::byte> bytes, std::string name) : bytes_(bytes), name_(std::move(name)) {
  try {
    const Header header = read_header(bytes);
    const auto description = bytes.subspan(sizeof header, header.description_bytes);
    if (checksum(description) != header.description_checksum)
      refuse({"damaged: the description's checksum is wrong"});
    data_ = bytes.subspan(header.data_offset);
    description_ = first_program_ = &verify(description, data_.size());
  } catch (const Error& error) {
    refuse({name_, ": ", error.what()});
  }
}

void Reader::describe_gpu_program() { description_ = gpu_program_of(*first_program_); }

std::span<const std::byte> Reader::stored(const fb::Segment& segment) const {
  return data_.subspan(segment.offset(), segment.stored_bytes());
}

void Reader::unpack(const fb::Segment& segment, std::span<std::byte> out) const {
  const std::span<const std::byte> in = stored(segment);
  if (segment.compression() == fb::Compression::None) {
    std::ranges::copy(in, out.begin());
    return;
  }
  const size_t result = ZSTD_decompress(out.data(), out.size(), in.data(), in.size());
  if (result != out.size())
    refuse({name_, ": cannot decompress a segment: ",
            ZSTD_isError(result) ? ZSTD_getErrorName(result) : "it is shorter than stated"});
}

bool Reader::Block::is_intact() const { return exec_format::checksum(bytes) == checksum; }

std::vector<Reader::Block> Reader::blocks_of(const fb::Executable& program, bool with_remote) const {
  std::vector<Block> blocks;
  for (const fb::Segment* segment : *program.segments()) {
    if (segment->is_remote() && !with_remote) continue;
    std::span<const std::byte> rest = stored(*segment);
    for (const uint64_t expected : *segment->checksums()) {
      const size_t size = std::min<size_t>(rest.size(), segment->block_bytes());
      blocks.push_back({rest.first(size), expected});
      rest = rest.subspan(size);
    }
  }
  return blocks;
}

void Reader::check(const Block& block) const {
  if (!block.is_intact()) refuse_block(block.bytes.data() - bytes_.data(), block.bytes.size());
}

void Reader::check_all() const {
  for (const fb::Executable* program = first_program_; program; program = program->gpu_program())
    for (const Block& block : blocks_of(*program, /*with_remote=*/true)) check(block);
}

void Reader::refuse_block(uint64_t offset, uint64_t size) const {
  refuse({name_, ": damaged: the checksum of the ", size, " bytes at offset ", offset, " is wrong"});
}

}  // namespace kiln::exec_format
