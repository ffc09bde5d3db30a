#include "kiln/os/cache_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>

namespace kiln {
namespace {

namespace fs = std::filesystem;

fs::path environment(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

/// With an access control list, the group's bits are the most that any other user may do.
bool is_users_alone(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

void make_private_folders(const fs::path& folder) {
  if (mkdir(folder.c_str(), S_IRWXU) == 0 || errno != ENOENT || !folder.has_relative_path()) return;
  make_private_folders(folder.parent_path());
  mkdir(folder.c_str(), S_IRWXU);
}

}  // namespace

std::string cache_folder(const char* kind) {
  const fs::path chosen = environment("KILN_CACHE"), caches = environment("XDG_CACHE_HOME"),
                 home = environment("HOME");
  if (chosen == "off" || (chosen.empty() && caches.empty() && home.empty())) return {};
  return chosen.empty() ? (caches.empty() ? home / ".cache" : caches) / "kiln" / kind : chosen;
}

bool prepare_private_folder(const std::string& folder) {
  make_private_folders(folder);
  struct stat status{};
  return stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && is_users_alone(status) &&
         access(folder.c_str(), W_OK) == 0;
}

bool is_users_alone(const OpenFile& file) {
  struct stat status{};
  return fstat(file.descriptor(), &status) == 0 && is_users_alone(status);
}

}  // namespace kiln
