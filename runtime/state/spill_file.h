#pragma once

#include <forward_list>
#include <memory>
#include <vector>

#include "kiln/os/mapped_file.h"
#include "kiln/os/open_file.h"
#include "kiln/schema/executable_generated.h"

namespace kiln::loader {

/// A file with no name that starts as zeros, or as a copy of `original`.
std::unique_ptr<OpenFile> make_spill_file(uint64_t bytes, const OpenFile* original = nullptr);

/// A context's remote buffers, in a file that only exists if there are any.
class SpillFile {
 public:
  explicit SpillFile(const fb::Executable& executable);

  size_t buffer_count() const { return starts_.size(); }
  uint64_t bytes(size_t buffer) const { return executable_.remote_buffers()->Get(buffer)->bytes(); }

  /// These throw unless the bytes lie within the buffer.
  void read(size_t buffer, uint64_t offset, std::span<std::byte> into) const;
  void write(size_t buffer, uint64_t offset, std::span<const std::byte> bytes) const;

  /// After a fork, parent and child hold the same file. Each calls this before it writes, while no transfer
  /// is under way, and goes on in a copy.
  void part_from_forks();

  /// The pages that are read through this are resident until `forget_views`.
  std::span<const std::byte> view(size_t buffer, size_t bytes);
  void forget_views();

 private:
  uint64_t position_of(size_t buffer, uint64_t offset, size_t bytes) const;

  const fb::Executable& executable_;
  std::vector<uint64_t> starts_;
  uint64_t bytes_ = 0;
  uint64_t forks_ = 0;  // that had happened when the file was made
  std::unique_ptr<OpenFile> file_;
  std::unique_ptr<MappedFile> mapping_;
  std::forward_list<std::unique_ptr<MappedFile>> earlier_mappings_;
};

}  // namespace kiln::loader
