#include "model_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "refusal.h"

namespace server {

std::optional<ModelFile::State> ModelFile::State::of(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  struct stat status{};
  decltype(header) start{};
  const bool is_read = fstat(file, &status) == 0 && pread(file, start.data(), start.size(), 0) >= 0;
  close(file);
  if (!is_read) return std::nullopt;
  return State{status.st_dev, status.st_ino, status.st_size,
               status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec, start};
}

ModelFile::ModelFile(std::string path, int threads, MemoryLimit& memory)
    : path_(std::move(path)), threads_(threads), memory_(memory), seen_(State::of(path_)) {
  load();
}

std::shared_ptr<Version> ModelFile::current() {
  const std::scoped_lock lock(mutex_);
  const std::optional<State> now = State::of(path_);
  const bool has_changed = std::exchange(seen_, now) != now;
  // With nothing in service, every call tries, since a file can become whole within one tick of its clock.
  if (now && (!version_ || (has_changed && now != loaded_))) reload(has_changed);
  if (!version_)
    throw Refusal("the model's file has been overwritten, and does not load", Status::unavailable);
  return version_;
}

void ModelFile::retire(const Version& version) {
  const std::scoped_lock lock(mutex_);
  if (version_.get() == &version) version_.reset();
}

void ModelFile::load() {
  version_ = std::make_shared<Version>(path_, loads_ + 1, threads_, memory_);
  loaded_ = seen_;
  ++loads_;
}

void ModelFile::reload(bool reports_failure) {
  // The weights are a mapping of the file, so writing into it has changed them.
  if (loaded_ && loaded_->is_same_file(*seen_) && loaded_ != seen_) version_.reset();
  try {
    load();
    std::fprintf(stderr, "kiln-server: %s is now version %d\n", path_.c_str(), loads_);
  } catch (const std::exception& error) {
    if (reports_failure) std::fprintf(stderr, "kiln-server: not reloaded: %s\n", error.what());
  }
}

}  // namespace server
