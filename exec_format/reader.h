#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kiln/schema/executable_generated.h"

namespace kiln::exec_format {

/// A view of a .kiln file whose header and description are verified. It runs no code, and touches no
/// segment until asked.
class Reader {
 public:
  /// `bytes` are 8-byte aligned and outlive the reader. Errors begin with `name`.
  Reader(std::span<const std::byte> bytes, std::string name);

  const std::string& name() const { return name_; }
  std::span<const std::byte> bytes() const { return bytes_; }
  /// What follows the description.
  std::span<const std::byte> data() const { return data_; }
  uint64_t file_bytes() const { return bytes_.size(); }
  /// That of the file's first program, unless `describe_gpu_program` has been called.
  const fb::Executable& description() const { return *description_; }
  /// The file must have one. Segments and blocks are then that program's too.
  void describe_gpu_program();

  /// A segment as it lies in the file, perhaps compressed.
  std::span<const std::byte> stored(const fb::Segment& segment) const;

  /// Copies or decompresses a segment into `out`, which holds `segment.bytes()`.
  void unpack(const fb::Segment& segment, std::span<std::byte> out) const;

  /// What one checksum covers. Blocks can be checked in any order, on any thread.
  struct Block {
    std::span<const std::byte> bytes;
    uint64_t checksum;

    bool is_intact() const;
  };
  std::vector<Block> blocks(bool with_remote = true) const { return blocks_of(*description_, with_remote); }

  /// Throws an Error that says where the block is, unless it is intact.
  void check(const Block& block) const;
  /// Every block of every program.
  void check_all() const;
  [[noreturn]] void refuse_block(uint64_t offset, uint64_t size) const;

 private:
  std::vector<Block> blocks_of(const fb::Executable& program, bool with_remote) const;

  std::span<const std::byte> bytes_;
  std::span<const std::byte> data_;
  std::string name_;
  const fb::Executable* first_program_ = nullptr;
  const fb::Executable* description_ = nullptr;
};

}  // namespace kiln::exec_format
