#include "kiln/exec_format/writer.h"

#include <zstd.h>

#include <algorithm>
#include <memory>

#include "kiln/exec_format/container.h"
#include "kiln/exec_format/verify.h"
#include "kiln/os/output_file.h"
#include "kiln/support/concat.h"

namespace kiln::exec_format {
namespace {

using Bytes = std::span<const std::byte>;
using WriteAt = std::function<void(uint64_t offset, Bytes)>;

constexpr uint32_t resident_block_bytes = 256 << 10;

/// The page cache keeps a file in pieces as large as the writes that made it, and maps whole aligned huge
/// pages with one fault and one TLB entry each.
constexpr uint64_t piece_bytes = huge_page_bytes;
static_assert(piece_bytes % resident_block_bytes == 0 && piece_bytes % remote_block_bytes == 0);

uint32_t block_bytes_of(const SegmentSource& source) {
  return source.is_remote ? remote_block_bytes : resident_block_bytes;
}

uint64_t alignment_of(const SegmentSource& source, bool compress) {
  return !compress && source.bytes >= 2 * huge_page_bytes ? huge_page_bytes : segment_alignment;
}

/// Gathers one segment's stored bytes into large writes, and records their size and checksums.
class SegmentWriter {
 public:
  SegmentWriter(fb::SegmentT& segment, uint64_t start, const WriteAt& write)
      : segment_(segment), start_(start), write_(write) {}

  void append(Bytes bytes) {
    while (!bytes.empty()) {
      const Bytes part = bytes.first(std::min(bytes.size(), piece_bytes - piece_.size()));
      piece_.insert(piece_.end(), part.begin(), part.end());
      bytes = bytes.subspan(part.size());
      if (piece_.size() == piece_bytes) flush();
    }
  }

  void flush() {
    const Bytes piece = piece_;
    const size_t block_bytes = segment_.block_bytes;
    for (size_t at = 0; at < piece.size(); at += block_bytes)
      segment_.checksums.push_back(checksum(piece.subspan(at, std::min(block_bytes, piece.size() - at))));
    write_(start_ + segment_.stored_bytes, piece);
    segment_.stored_bytes += piece.size();
    piece_.clear();
  }

 private:
  fb::SegmentT& segment_;
  uint64_t start_;
  const WriteAt& write_;
  std::vector<std::byte> piece_;
};

void produce(const SegmentSource& source, const Append& append) {
  uint64_t produced = 0;
  source.produce([&](Bytes bytes) {
    produced += bytes.size();
    append(bytes);
  });
  if (produced != source.bytes) refuse({"a segment promised ", source.bytes, " bytes and gave ", produced});
}

void produce_compressed(const SegmentSource& source, const Append& append) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> stream(ZSTD_createCCtx(), ZSTD_freeCCtx);
  if (!stream) throw std::bad_alloc();
  std::vector<std::byte> buffer(ZSTD_CStreamOutSize());
  const auto compress = [&](Bytes bytes, ZSTD_EndDirective directive) {
    ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
    size_t unflushed = 0;
    do {
      ZSTD_outBuffer out{buffer.data(), buffer.size(), 0};
      unflushed = ZSTD_compressStream2(stream.get(), &out, &in, directive);
      if (ZSTD_isError(unflushed)) refuse({"cannot compress a segment: ", ZSTD_getErrorName(unflushed)});
      append(Bytes(buffer).first(out.pos));
    } while (directive == ZSTD_e_end ? unflushed > 0 : in.pos < in.size);
  };
  produce(source, [&](Bytes bytes) { compress(bytes, ZSTD_e_continue); });
  compress({}, ZSTD_e_end);
}

std::vector<std::byte> serialize(const fb::ExecutableT& description) {
  flatbuffers::FlatBufferBuilder builder;
  builder.ForceDefaults(true);  // The size then doesn't depend on the numbers that are filled in last.
  fb::FinishExecutableBuffer(builder, fb::Executable::Pack(builder, &description));
  const Bytes bytes = std::as_bytes(std::span(builder.GetBufferPointer(), builder.GetSize()));
  return {bytes.begin(), bytes.end()};
}

/// A new description for each segment of each program.
std::vector<std::pair<const SegmentSource*, fb::SegmentT*>> describe_segments(Contents& contents) {
  std::vector<std::pair<const SegmentSource*, fb::SegmentT*>> all;
  const auto add = [&](fb::ExecutableT& program, const std::vector<SegmentSource>& sources) {
    program.segments.clear();
    for (const SegmentSource& source : sources)
      all.emplace_back(&source, program.segments.emplace_back(std::make_unique<fb::SegmentT>()).get());
  };
  add(contents.description, contents.segments);
  if (contents.description.gpu_program) add(*contents.description.gpu_program, contents.gpu_segments);
  return all;
}

/// The description comes first in the file but is written last, because it holds the segments' checksums.
/// Describes each segment at its largest, to find how much room to leave.
uint64_t largest_description_bytes(Contents& contents) {
  const auto segments = describe_segments(contents);
  for (const auto& [source, segment] : segments) {
    const uint64_t most_bytes = contents.compress ? ZSTD_compressBound(source->bytes) : source->bytes;
    segment->checksums.resize(divide_up(most_bytes, block_bytes_of(*source)));
  }
  // Padding differs with the number of checksums.
  return serialize(contents.description).size() + 64 * (segments.size() + 1);
}

void write(Contents& contents, const WriteAt& write_at) {
  Header header;
  header.data_offset = head_bytes(contents);
  header.file_bytes = header.data_offset;

  for (const auto& [given, described] : describe_segments(contents)) {
    const SegmentSource& source = *given;
    const bool compress = contents.compress && source.bytes > 0 && !source.is_remote;
    const uint64_t start =
        source.bytes > 0 ? align_up(header.file_bytes, alignment_of(source, compress)) : header.data_offset;
    fb::SegmentT& segment = *described;
    segment.offset = start - header.data_offset;
    segment.bytes = source.bytes;
    segment.compression = compress ? fb::Compression::Zstd : fb::Compression::None;
    segment.block_bytes = block_bytes_of(source);
    segment.is_remote = source.is_remote;
    if (source.bytes == 0) continue;

    SegmentWriter writer(segment, start, write_at);
    (compress ? produce_compressed : produce)(source, [&](Bytes bytes) { writer.append(bytes); });
    writer.flush();
    header.file_bytes = start + segment.stored_bytes;
  }

  std::vector<std::byte> description = serialize(contents.description);
  verify(description, header.file_bytes - header.data_offset);
  header.description_bytes = description.size();
  header.description_checksum = checksum(description);
  header.header_checksum = checksum(header);
  description.resize(header.data_offset - sizeof header);
  write_at(0, std::as_bytes(std::span(&header, 1)));
  write_at(sizeof header, description);
}

}  // namespace

uint64_t head_bytes(Contents& contents) {
  return align_up(sizeof(Header) + largest_description_bytes(contents), segment_alignment);
}

void write_file(Contents contents, const std::string& path) {
  OutputFile file(path);
  write(contents, [&](uint64_t offset, Bytes bytes) { file.write_at(offset, bytes); });
  file.commit();
}

std::vector<std::byte> write_bytes(Contents contents) {
  uint64_t expected_bytes = huge_page_bytes;
  for (const auto& [source, segment] : describe_segments(contents))
    expected_bytes += source->bytes + alignment_of(*source, contents.compress);
  std::vector<std::byte> file;
  file.reserve(expected_bytes);
  write(contents, [&](uint64_t offset, Bytes bytes) {
    file.resize(std::max(file.size(), offset + bytes.size()));
    std::ranges::copy(bytes, file.begin() + static_cast<ptrdiff_t>(offset));
  });
  return file;
}

}  // namespace kiln::exec_format
