#include "kiln/runtime/state/spill_file.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "kiln/exec_format/container.h"
#include "kiln/exec_format/fields.h"
#include "kiln/os/forks.h"
#include "kiln/os/pages.h"
#include "kiln/runtime/failure.h"

namespace kiln::loader {

std::unique_ptr<OpenFile> make_spill_file(uint64_t bytes, const OpenFile* original) try {
  // Not /tmp, which often lies in memory.
  const char* folder = std::getenv("TMPDIR");
  auto file = std::make_unique<OpenFile>(OpenFile::temporary(folder && *folder ? folder : "/var/tmp", bytes));
  std::array<std::byte, exec_format::remote_block_bytes> block;
  for (uint64_t offset = 0; original && offset < bytes; offset += block.size()) {
    const std::span<std::byte> part = std::span(block).first(std::min(block.size(), bytes - offset));
    original->read_at(offset, part);
    file->write_at(offset, part);
  }
  return file;
} catch (const Error& error) {
  throw Failure(KILN_SYSTEM_ERROR, {error.what(), "; TMPDIR names the folder to spill to"});
}

SpillFile::SpillFile(const fb::Executable& executable) : executable_(executable) {
  for (const fb::RemoteBuffer* buffer : exec_format::or_empty(executable.remote_buffers())) {
    starts_.push_back(bytes_);
    bytes_ += exec_format::align_up(buffer->bytes() + 1, exec_format::segment_alignment);
  }
  if (bytes_ == 0) return;
  forks_ = fork_count();
  file_ = make_spill_file(bytes_);
}

void SpillFile::part_from_forks() {
  const uint64_t forks = file_ ? fork_count() : 0;
  if (forks == forks_) return;
  if (mapping_) earlier_mappings_.push_front(std::move(mapping_));
  file_ = make_spill_file(bytes_, file_.get());
  forks_ = forks;
}

uint64_t SpillFile::position_of(size_t buffer, uint64_t offset, size_t bytes) const {
  if (!exec_format::fits(offset, bytes, this->bytes(buffer)))
    throw Failure(KILN_BAD_FILE, {"invalid executable: a transfer reaches outside its buffer"});
  return starts_[buffer] + offset;
}

void SpillFile::read(size_t buffer, uint64_t offset, std::span<std::byte> into) const {
  file_->read_at(position_of(buffer, offset, into.size()), into);
}

void SpillFile::write(size_t buffer, uint64_t offset, std::span<const std::byte> bytes) const {
  file_->write_at(position_of(buffer, offset, bytes.size()), bytes);
}

std::span<const std::byte> SpillFile::view(size_t buffer, size_t bytes) {
  if (!mapping_) mapping_ = std::make_unique<MappedFile>(*file_);
  return mapping_->bytes().subspan(position_of(buffer, 0, bytes), bytes);
}

void SpillFile::forget_views() {
  earlier_mappings_.clear();
  if (mapping_) advise(mapping_->bytes(), Advice::not_needed);
}

}  // namespace kiln::loader
