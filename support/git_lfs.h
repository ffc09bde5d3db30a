#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "kiln/support/concat.h"

namespace kiln {

/// A clone that was made without Git LFS has a few lines of text in the place of each large file. The error
/// starts with `path`, unless that is empty.
inline void refuse_git_lfs_pointer(std::span<const std::byte> file, std::string_view path = {}) {
  if (std::string_view(reinterpret_cast<const char*>(file.data()), file.size())
          .starts_with("version https://git-lfs."))
    refuse({path, path.empty() ? "" : ": ",
            "this is a Git LFS pointer, not the file itself; 'git lfs pull' fetches that"});
}

}  // namespace kiln
