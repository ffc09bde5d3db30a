#include "kiln/server/models/version_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <utility>

namespace kiln::server {
namespace {

using std::chrono::nanoseconds;
using std::chrono::seconds;

/// A file can change again, and so become whole, within one tick of the clock that stamps it.
bool is_recent(nanoseconds modified) {
  return std::chrono::abs(std::chrono::system_clock::now().time_since_epoch() - modified) < seconds(1);
}

}  // namespace

std::optional<VersionFile::Stamp> VersionFile::Stamp::of(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  struct stat status{};
  decltype(header) start{};
  const bool is_read = fstat(file, &status) == 0 && pread(file, start.data(), start.size(), 0) >= 0;
  close(file);
  if (!is_read) return std::nullopt;
  return Stamp{status.st_dev, status.st_ino, status.st_size,
               seconds(status.st_mtim.tv_sec) + nanoseconds(status.st_mtim.tv_nsec), start};
}

VersionFile::VersionFile(Environment& environment, std::string model, std::string path, std::string number)
    : environment_(environment),
      model_(std::move(model)),
      path_(std::move(path)),
      number_(std::move(number)) {}

VersionFile::State VersionFile::state() const {
  const std::scoped_lock lock(mutex_);
  return state_;
}

bool VersionFile::has_changed() {
  const std::scoped_lock lock(mutex_);
  const std::optional<Stamp> now = Stamp::of(path_);
  // The weights are a mapping of the file, so writing into it has changed them.
  if (state_.version && (state_.version->is_overwritten() ||
                         (now && loaded_ && now->is_same_file(*loaded_) && now != loaded_))) {
    state_.version.reset();
    must_try_ = true;
  }
  return must_try_ || (now && now != tried_ && !(state_.version && now == loaded_));
}

void VersionFile::refresh() {
  if (!has_changed()) return;
  const std::optional<Stamp> stamp = Stamp::of(path_);
  const std::string name = number_.empty() ? std::to_string(loads_ + 1) : number_;
  const Clock::time_point start = Clock::now();
  // In the end it holds the one that is replaced, to free it outside the lock.
  std::shared_ptr<Version> version;
  std::string failure;
  try {
    version = std::make_shared<Version>(environment_, path_, model_, name);
  } catch (const std::exception& error) {
    failure = error.what();
  }

  const std::scoped_lock lock(mutex_);
  json fields{{"model", model_}, {"version", name}, {"path", path_}};
  if (version) {
    fields.update(
        {{"target", version->executable().target()}, {"seconds", logged_seconds(Clock::now() - start)}});
    environment_.log.write(Level::info, "loaded", fields);
    ++environment_.monitor.loads;
    ++loads_;
    std::swap(state_.version, version);
    state_.was_ever_loaded = true;
    loaded_ = stamp;
  } else if (stamp != tried_ || failure != state_.failure) {
    fields["error"] = failure;
    environment_.log.write(Level::error, "load_failed", fields);
    ++environment_.monitor.failed_loads;
  }
  state_.failure = failure;
  tried_ = stamp;
  must_try_ = !state_.version && stamp && is_recent(stamp->modified);
}

void VersionFile::forget_failure() {
  const std::scoped_lock lock(mutex_);
  must_try_ = must_try_ || !state_.failure.empty();
}

}  // namespace kiln::server
