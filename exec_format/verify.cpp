#include "kiln/exec_format/verify.h"

#include "kiln/exec_format/container.h"
#include "kiln/exec_format/expressions.h"
#include "kiln/exec_format/fields.h"
#include "kiln/exec_format/verify_parts.h"

namespace kiln::exec_format {
namespace {

/// zstd spends at least four bytes on each block of 128 KiB.
constexpr uint64_t best_compression_ratio = 32768;

constexpr uint64_t largest_spill_file = uint64_t{1} << 46;

void verify_segment(const fb::Segment& segment, uint64_t data_bytes) {
  require_known(segment.compression(), "compression");
  require_aligned(segment.checksums());
  require(fits(segment.offset(), segment.stored_bytes(), data_bytes), "a segment lies outside the file");
  require(segment.offset() % segment_alignment == 0, "a segment is not aligned");
  require(segment.compression() == fb::Compression::None
              ? segment.bytes() == segment.stored_bytes()
              : segment.bytes() / best_compression_ratio <= segment.stored_bytes(),
          "a segment's two sizes disagree");
  require(segment.block_bytes() > 0 &&
              segment.checksums()->size() == divide_up(segment.stored_bytes(), segment.block_bytes()),
          "a segment lacks one checksum for each block");
  require(!segment.is_remote() ||
              (segment.compression() == fb::Compression::None && segment.block_bytes() <= remote_block_bytes),
          "a remote segment cannot be read in pieces");
}

void verify_segments(const fb::Executable& executable, uint64_t data_bytes) {
  uint64_t decompressed = 0;
  for (const fb::Segment* segment : *executable.segments()) {
    if (segment->compression() == fb::Compression::Zstd) {
      if (!fits(decompressed, segment->bytes(), most_decompressed_bytes))
        refuse({"a compressed file may hold at most ", most_decompressed_bytes >> 30, " GiB"});
      decompressed += segment->bytes();
    }
    verify_segment(*segment, data_bytes);
  }
}

void verify_image(const fb::Executable& executable, const fb::Image& image) {
  require_aligned(image.kernel_offsets());
  require(is_for_gpu(image) == is_for_gpu(executable), "a program has images for both CPUs and GPUs");
  require(!is_for_gpu(image) || (image.segment() >= 0 && or_empty(executable.overlays()).size() == 0),
          "an image for a GPU lacks its code");
  if (image.segment() == -1) return;
  const auto& offsets = or_empty(image.kernel_offsets());
  const auto& overlays = or_empty(image.overlay_segments());
  require(offsets.size() == executable.kernel_names()->size(), "an image lacks one offset for each kernel");
  require(overlays.size() == or_empty(executable.overlays()).size(), "an image lacks code for each overlay");
  segment_bytes(executable, image.segment());
  require(!executable.segments()->Get(image.segment())->is_remote(), "an image's own code is remote");
  for (const uint32_t segment : overlays) segment_bytes(executable, segment);
  for (uint32_t kernel = 0; kernel < offsets.size(); ++kernel) {
    const int overlay = overlay_of(executable, kernel);
    require(offsets[kernel] <
                segment_bytes(executable, overlay < 0 ? image.segment() : int64_t{overlays[overlay]}),
            "a kernel lies outside its image");
  }
}

void verify_remote_parts(const fb::Executable& executable) {
  const auto& overlays = or_empty(executable.kernel_overlays());
  require(overlays.size() == 0 || overlays.size() == executable.kernel_names()->size(),
          "it lacks an overlay for each kernel");
  for (const int overlay : overlays)
    if (overlay != -1) require_index(overlay, or_empty(executable.overlays()).size(), "overlay");
  require(executable.io_workers() <= most_io_workers, "it asks for too many IO workers");
  uint64_t room = largest_spill_file;
  for (const fb::RemoteBuffer* buffer : or_empty(executable.remote_buffers())) {
    require(buffer->bytes() <= room, "its remote buffers are too large");
    room -= buffer->bytes();
  }
}

void verify_variable(const fb::Executable& executable, const fb::Variable& variable) {
  require_known(variable.type(), "element type");
  require_aligned(variable.shape());
  require_rank(variable.shape()->size());
  const std::optional<int64_t> bytes = stored_bytes(executable, variable);
  require(bytes.has_value(), "a variable has an impossible shape");
  if (variable.remote_buffer() != -1) {
    require_index(variable.remote_buffer(), or_empty(executable.remote_buffers()).size(), "remote buffer");
    require(fits(0, *bytes, executable.remote_buffers()->Get(variable.remote_buffer())->bytes()),
            "a variable is larger than its remote buffer");
  }
  if (variable.initial_segment() == -1) return;
  require(fits(variable.initial_offset(), *bytes, segment_bytes(executable, variable.initial_segment())),
          "a variable's initial value lies outside its segment");
}

const fb::Executable& verify_structure(std::span<const std::byte> description) {
  require(description.size() < FLATBUFFERS_MAX_BUFFER_SIZE, "its description is too large");
  // Every table takes at least four bytes, so this limit only stops a file that visits one many times.
  const auto max_tables = static_cast<flatbuffers::uoffset_t>(description.size() / 4);
  flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(description.data()), description.size(),
                                 /*max_depth=*/64, max_tables);
  require(fb::VerifyExecutableBuffer(verifier), "its description is malformed");
  return *fb::GetExecutable(description.data());
}

void verify_program(const fb::Executable& executable, uint64_t data_bytes) {
  require(executable.entries()->size() > 0, "it has no entry point");
  require(executable.images()->size() > 0, "it has no code image");
  verify_segments(executable, data_bytes);
  require(executable.replicas() - 1 < most_replicas, "it has an impossible number of replicas");
  require_known(executable.selection_order(), "selection order");
  verify_remote_parts(executable);
  for (const fb::Image* image : *executable.images()) verify_image(executable, *image);
  for (const fb::Variable* variable : or_empty(executable.variables()))
    verify_variable(executable, *variable);
  for (const fb::Entry* entry : *executable.entries()) verify_entry(executable, *entry);
}

}  // namespace

const fb::Executable& verify(std::span<const std::byte> description, uint64_t data_bytes) {
  const fb::Executable& executable = verify_structure(description);
  verify_program(executable, data_bytes);
  if (const fb::Executable* second = executable.gpu_program()) {
    verify_program(*second, data_bytes);
    require(!is_for_gpu(executable) && is_for_gpu(*second) && !second->gpu_program(),
            "its second program is not the one for a GPU");
  }
  return executable;
}

}  // namespace kiln::exec_format
