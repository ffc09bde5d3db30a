#include "kiln/os/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <utility>

#include "kiln/support/concat.h"

namespace kiln {
namespace {

std::atomic<const char*> unfinished_path;

void remove_and_stop(int signal) {
  if (const char* path = unfinished_path) unlink(path);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

/// Where a chain of symbolic links ends, whether or not a file is there.
std::string behind_links(std::string path) {
  constexpr int most_links = 40;  // as in Linux
  std::array<char, PATH_MAX> text;
  for (int link = 0; link < most_links; ++link) {
    const ssize_t length = readlink(path.c_str(), text.data(), text.size());
    if (length <= 0) break;
    path = concat({text[0] == '/' ? "" : folder_of(path), std::string_view(text.data(), length)});
  }
  return path;
}

/// Gives the new file the old one's access control list, or none if that had none.
bool copy_access_list(const std::string& old_path, int descriptor) {
  constexpr const char* name = "system.posix_acl_access";
  std::array<char, 4096> list;
  const ssize_t bytes = getxattr(old_path.c_str(), name, list.data(), list.size());
  if (bytes >= 0) return fsetxattr(descriptor, name, list.data(), bytes, 0) == 0;
  const auto has_none = [] { return errno == ENODATA || errno == ENOTSUP; };
  return has_none() && (fremovexattr(descriptor, name) == 0 || has_none());
}

/// Opens a private file to those who could use the old one, as far as this process may, and to nobody else.
void copy_access(const std::string& old_path, const struct stat& old, int descriptor) {
  const bool has_its_group = fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                             fchown(descriptor, static_cast<uid_t>(-1), old.st_gid) == 0;
  mode_t mode = old.st_mode & ACCESSPERMS;
  if (!has_its_group || !copy_access_list(old_path, descriptor)) {
    // The group's bits would now be those of other people, so all get only what all had.
    const mode_t common = mode & mode >> 3 & S_IRWXO;
    mode = (mode & S_IRWXU) | common << 3 | common;
  }
  fchmod(descriptor, mode);  // A file system that has no modes refuses.
}

}  // namespace

OutputFile::OutputFile(std::string path) : path_(std::move(path)), destination_(behind_links(path_)) {
  // The kernel follows the links here, so that a loop, or a link that it distrusts, is an error.
  struct stat old{};
  const bool replaces = stat(path_.c_str(), &old) == 0;
  if (!replaces && errno != ENOENT) refuse_with(errno);
  // Renaming would replace a device or a pipe, not write to it.
  if (replaces && (!S_ISREG(old.st_mode) || access(destination_.c_str(), F_OK) != 0))
    refuse({"cannot write ", path_, ": ", S_ISDIR(old.st_mode) ? "it is a folder" : "not a regular file"});
  // Unlike mkstemp, this leaves a new file's permissions to the umask.
  const mode_t mode = replaces ? old.st_mode & S_IRWXU : DEFFILEMODE;
  for (int attempt = 0; descriptor_ < 0; ++attempt) {
    temporary_path_ = concat({folder_of(destination_), ".kiln-", getpid(), "-", attempt, ".tmp"});
    descriptor_ = open(temporary_path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (descriptor_ < 0 && errno != EEXIST) refuse_with(errno);
  }
  unfinished_path = temporary_path_.c_str();
  if (replaces) copy_access(destination_, old, descriptor_);
}

OutputFile::~OutputFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!is_committed_) unlink(temporary_path_.c_str());
  unfinished_path = nullptr;
}

void OutputFile::write_at(uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) refuse_with(errno);
    offset += written;
    bytes = bytes.subspan(written);
  }
}

void OutputFile::flush_to_disk() {
  if (fdatasync(descriptor_) != 0) refuse_with(errno);
}

void OutputFile::commit() {
  // A network file system may report a failed write only when the file is closed.
  if (close(std::exchange(descriptor_, -1)) != 0 ||
      std::rename(temporary_path_.c_str(), destination_.c_str()) != 0)
    refuse_with(errno);
  is_committed_ = true;
}

void OutputFile::remove_when_interrupted() {
  for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGXFSZ})
    if (std::signal(signal, remove_and_stop) == SIG_IGN) std::signal(signal, SIG_IGN);
}

void OutputFile::refuse_with(int error_number) const {
  refuse({"cannot write ", path_, ": ", std::strerror(error_number)});
}

void write_text(const std::string& path, std::string_view text) {
  OutputFile file(path);
  file.write_at(0, std::as_bytes(std::span(text)));
  file.commit();
}

}  // namespace kiln
