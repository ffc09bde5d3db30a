#pragma once

#include <map>
#include <memory>

#include "kiln/os/mapped_file.h"

namespace kiln::torch {

/// A zip file as PyTorch writes one: uncompressed members, all in one folder.
class Archive {
 public:
  using Members = std::map<std::string, std::span<const std::byte>>;

  /// `file` is the mapping of `path`.
  Archive(const std::string& path, std::shared_ptr<const MappedFile> file);

  /// By their paths inside that folder. The bytes are views of `file()`.
  const Members& members() const { return members_; }
  std::span<const std::byte> bytes(const std::string& member) const;
  std::string_view text(const std::string& member) const;
  const std::shared_ptr<const MappedFile>& file() const { return file_; }

 private:
  std::shared_ptr<const MappedFile> file_;
  Members members_;
};

}  // namespace kiln::torch
