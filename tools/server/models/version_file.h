#pragma once

#include <sys/stat.h>

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "kiln/server/models/version.h"

namespace kiln::server {

/// A path, and the latest version that has been loaded from it. Any thread may use it, but only one may load.
class VersionFile {
 public:
  struct State {
    std::shared_ptr<Version> version;  ///< Null if nothing is in service.
    std::string failure;               ///< Why the latest load failed, if it did.
    bool was_ever_loaded = false;
  };

  /// Without a `number`, its versions are numbered by counting the loads.
  VersionFile(Environment& environment, std::string model, std::string path, std::string number = "");

  const std::string& number() const { return number_; }
  State state() const;

  /// Whether `refresh` has something to load. It takes a few system calls, and never waits for a load.
  bool has_changed();
  /// Loads the file if it has changed. One that does not load leaves the earlier version in service, unless
  /// it has overwritten that.
  void refresh();
  /// Makes the next `refresh` try again, if the latest one failed.
  void forget_failure();

 private:
  struct Stamp {
    /// Nothing if the file cannot be read.
    static std::optional<Stamp> of(const std::string& path);
    bool is_same_file(const Stamp& other) const { return device == other.device && inode == other.inode; }
    bool operator==(const Stamp&) const = default;

    dev_t device;
    ino_t inode;
    off_t bytes;
    std::chrono::nanoseconds modified;
    std::array<char, 64> header;  // It has checksums, which tell files of one size and age apart.
  };

  Environment& environment_;
  const std::string model_, path_, number_;
  mutable std::mutex mutex_;
  State state_;
  std::optional<Stamp> tried_, loaded_;
  bool must_try_ = true;
  int loads_ = 0;
};

}  // namespace kiln::server
