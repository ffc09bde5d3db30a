#include "kiln/capture/torch/file/archive.h"

#include <minizip/unzip.h>

#include <array>

#include "kiln/support/fail.h"
#include "kiln/support/git_lfs.h"

namespace kiln::torch {

Archive::Archive(const std::string& path, std::shared_ptr<const MappedFile> file) : file_(std::move(file)) {
  refuse_git_lfs_pointer(file_->bytes());
  const std::unique_ptr<void, decltype(&unzClose)> zip(unzOpen64(path.c_str()), unzClose);
  if (!zip) fail("not a zip archive, or one that is cut short");
  const std::span<const std::byte> whole = file_->bytes();
  for (int status = unzGoToFirstFile(zip.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(zip.get())) {
    unz_file_info64 info{};
    std::array<char, 4096> name{};
    if (status != UNZ_OK ||
        unzGetCurrentFileInfo64(zip.get(), &info, name.data(), name.size() - 1, nullptr, 0, nullptr, 0) !=
            UNZ_OK ||
        unzOpenCurrentFile(zip.get()) != UNZ_OK)
      fail("the zip archive is damaged or cut short");
    const uint64_t offset = unzGetCurrentFileZStreamPos64(zip.get());
    unzCloseCurrentFile(zip.get());
    // torch.jit.save compresses some members. Leaving them out lets the reader say what such a file is.
    if (info.compression_method != 0) continue;
    if (offset > whole.size() || info.uncompressed_size > whole.size() - offset)
      fail("the zip archive is damaged: {} lies outside it", name.data());
    const std::string_view member = name.data();
    members_.emplace(member.substr(member.find('/') + 1), whole.subspan(offset, info.uncompressed_size));
  }
}

std::span<const std::byte> Archive::bytes(const std::string& member) const {
  const auto found = members_.find(member);
  if (found == members_.end()) fail("the archive has no uncompressed member {}", member);
  return found->second;
}

std::string_view Archive::text(const std::string& member) const {
  const std::span<const std::byte> all = bytes(member);
  return {reinterpret_cast<const char*>(all.data()), all.size()};
}

}  // namespace kiln::torch
