#include "model.h"

#include <cstdio>
#include <utility>

#include "refusal.h"

namespace server {

using kiln::runtime::Executable;

// Each context has variables of its own, so with several a model's state would depend on which one answers.
Version::Version(const std::string& path, int number, const Capacity& capacity)
    : name_(std::to_string(number)),
      executable_(Executable::load(path, {.threads = capacity.threads})),
      context_count_(executable_.variables().empty() ? capacity.contexts : 1),
      timeout_(std::chrono::round<Clock::duration>(std::chrono::duration<double>(capacity.timeout))) {
  if (!entry().streamed_inputs().empty() || !entry().streamed_outputs().empty())
    throw std::runtime_error(path + ": it has streamed inputs or outputs, which a request cannot carry");
  while (std::ssize(idle_) < context_count_) idle_.emplace_back(executable_, capacity.threads);
}

Version::Lease::Lease(Version& version, Clock::time_point deadline) : version_(version), deadline_(deadline) {
  std::unique_lock lock(version.mutex_);
  if (!version.has_idle_.wait_until(lock, deadline, [&] { return !version.idle_.empty(); }))
    throw Refusal("the request has timed out in the queue", Status::timed_out);
  held_.splice(held_.begin(), version.idle_, version.idle_.begin());
}

void Version::Lease::run() try {
  context().resume();
  const Watchdog::Watch watch(version_.watchdog_, context(), deadline_);
  context().run();
} catch (const kiln::runtime::Error& error) {
  if (error.status() != KILN_CANCELLED) throw;
  throw Refusal("the request has timed out while it ran", Status::timed_out);
}

Version::Lease::~Lease() {
  const std::scoped_lock lock(version_.mutex_);
  version_.idle_.splice(version_.idle_.begin(), held_);
  version_.has_idle_.notify_one();
}

std::optional<Model::FileState> Model::FileState::of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileState{status.st_dev, status.st_ino, status.st_size,
                   status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
}

Model::Model(std::string path, const Capacity& capacity)
    : path_(std::move(path)), capacity_(capacity), seen_(FileState::of(path_)) {
  load();
}

std::shared_ptr<Version> Model::current() {
  const std::scoped_lock lock(mutex_);
  if (const auto now = FileState::of(path_); std::exchange(seen_, now) != now && now) reload();
  if (!version_)
    throw Refusal("the model's file has been overwritten, and does not load", Status::unavailable);
  return version_;
}

void Model::load() {
  version_ = std::make_shared<Version>(path_, loads_ + 1, capacity_);
  loaded_ = seen_;
  ++loads_;
}

void Model::reload() {
  // The weights are a mapping of the file, so writing into it has changed them.
  if (loaded_ && loaded_->is_same_file(*seen_) && loaded_ != seen_) version_.reset();
  try {
    load();
    std::fprintf(stderr, "kiln-server: %s is now version %d\n", path_.c_str(), loads_);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "kiln-server: not reloaded: %s\n", error.what());
  }
}

Model::Ticket::Ticket(Model& model, const Version& version) : model_(model) {
  int admitted = model.admitted_;
  do {
    if (admitted >= version.context_count() + model.capacity_.queue)
      throw Refusal("the model's queue is full", Status::too_many_requests);
  } while (!model.admitted_.compare_exchange_weak(admitted, admitted + 1));
}

}  // namespace server
