#include "kiln/os/open_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <ctime>
#include <utility>

#include "kiln/support/concat.h"

namespace kiln {

OpenFile OpenFile::for_reading(const std::string& path) {
  OpenFile file(-1, path);
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  file.descriptor_ = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  struct stat status{};
  if (file.descriptor_ < 0 || fstat(file.descriptor_, &status) != 0)
    file.refuse_to("read", std::strerror(errno));
  if (!S_ISREG(status.st_mode))
    file.refuse_to("read", S_ISDIR(status.st_mode) ? "it is a folder" : "not a regular file");
  file.size_ = status.st_size;
  return file;
}

OpenFile OpenFile::temporary(const std::string& folder, uint64_t bytes) {
  OpenFile file(-1, "a temporary file in " + folder);
  file.descriptor_ = open(folder.c_str(), O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
  if (file.descriptor_ < 0 || ftruncate(file.descriptor_, static_cast<off_t>(bytes)) != 0)
    file.refuse_to("make", std::strerror(errno));
  file.size_ = bytes;
  return file;
}

OpenFile::OpenFile(OpenFile&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)), size_(other.size_) {}

OpenFile::~OpenFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

OpenFile::Stamp OpenFile::stamp() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) refuse_to("read", std::strerror(errno));
  const auto nanoseconds = [](timespec time) {
    return static_cast<int64_t>(time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec);
  };
  return {static_cast<uint64_t>(status.st_size), nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

void OpenFile::read_at(uint64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) refuse_to("read", count < 0 ? std::strerror(errno) : "it has been cut short");
    offset += count;
    into = into.subspan(count);
  }
}

void OpenFile::write_at(uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) refuse_to("write", std::strerror(errno));
    offset += count;
    bytes = bytes.subspan(count);
  }
}

std::span<const std::byte> OpenFile::map() const {
  if (size_ == 0) return {};
  const void* start = mmap(nullptr, size_, PROT_READ, MAP_SHARED, descriptor_, 0);
  if (start == MAP_FAILED) refuse_to("read", std::strerror(errno));
  return {static_cast<const std::byte*>(start), size_};
}

void OpenFile::refuse_to(const char* verb, const char* why) const {
  refuse({"cannot ", verb, " ", name_, ": ", why});
}

void wait_for_tick_after(int64_t time) {
  constexpr int64_t longest_tick = 10'000'000;
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  const int64_t ahead = time - (now.tv_sec * 1'000'000'000 + now.tv_nsec);
  if (ahead < 0 || ahead > longest_tick) return;
  timespec pause{0, longest_tick};
  while (nanosleep(&pause, &pause) != 0) continue;
}

}  // namespace kiln
