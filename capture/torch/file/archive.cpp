#include "kiln/capture/torch/file/archive.h"

#include <minizip/unzip.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "kiln/support/fail.h"
#include "kiln/support/git_lfs.h"

namespace kiln::torch {
namespace {

/// Lets minizip read the mapped file, and sees where it does. minizip-ng has no call for a member's offset.
struct WatchedStream {
  static WatchedStream& of(void* stream) { return *static_cast<WatchedStream*>(stream); }

  zlib_filefunc64_def functions() {
    zlib_filefunc64_def all{};
    all.opaque = this;
    all.zopen64_file = [](void* self, const void*, int) { return self; };
    all.zclose_file = all.zerror_file = [](void*, void*) { return 0; };
    all.ztell64_file = [](void* self, void*) -> ZPOS64_T { return of(self).position; };
    all.zseek64_file = [](void* self, void*, ZPOS64_T offset, int origin) -> long {
      WatchedStream& stream = of(self);
      stream.position = offset + (origin == ZLIB_FILEFUNC_SEEK_CUR   ? stream.position
                                  : origin == ZLIB_FILEFUNC_SEEK_END ? stream.bytes.size()
                                                                     : 0);
      return 0;
    };
    all.zread_file = [](void* self, void*, void* into, unsigned long wanted) -> unsigned long {
      WatchedStream& stream = of(self);
      if (stream.position >= stream.bytes.size()) return 0;
      const size_t size = std::min<size_t>(wanted, stream.bytes.size() - stream.position);
      std::memcpy(into, &stream.bytes[stream.position], size);
      stream.latest_read = std::exchange(stream.position, stream.position + size);
      return size;
    };
    return all;
  }

  std::span<const std::byte> bytes;
  uint64_t position = 0, latest_read = 0;
};

}  // namespace

Archive::Archive(const std::string& path, std::shared_ptr<const MappedFile> file) : file_(std::move(file)) {
  refuse_git_lfs_pointer(file_->bytes());
  const std::span<const std::byte> whole = file_->bytes();
  WatchedStream stream{whole};
  zlib_filefunc64_def functions = stream.functions();
  const std::unique_ptr<void, decltype(&unzClose)> zip(unzOpen2_64(path.c_str(), &functions), unzClose);
  if (!zip) fail("not a zip archive, or one that is cut short");
  for (int status = unzGoToFirstFile(zip.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(zip.get())) {
    unz_file_info64 info{};
    std::array<char, 4096> name{};
    if (status != UNZ_OK ||
        unzGetCurrentFileInfo64(zip.get(), &info, name.data(), name.size() - 1, nullptr, 0, nullptr, 0) !=
            UNZ_OK ||
        unzOpenCurrentFile(zip.get()) != UNZ_OK)
      fail("the zip archive is damaged or cut short");
    char first = 0;
    const bool is_read = unzReadCurrentFile(zip.get(), &first, 1) == 1;
    const uint64_t offset = stream.latest_read;
    unzCloseCurrentFile(zip.get());
    // torch.jit.save compresses some members. Leaving them out lets the reader say what such a file is.
    if (info.compression_method != 0) continue;
    if (info.uncompressed_size > (is_read ? whole.size() - offset : 0))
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
