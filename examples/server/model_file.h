#pragma once

#include <sys/stat.h>

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "version.h"

namespace server {

/// A path, and the latest version that has been loaded from it.
class ModelFile {
 public:
  /// Throws if the file cannot be served.
  ModelFile(std::string path, int threads, MemoryLimit& memory);

  /// Loads the file first if it has changed. One that does not load leaves the earlier version in service,
  /// unless it has overwritten that. Then this throws a Refusal.
  std::shared_ptr<Version> current();
  /// For a version whose run has found its file overwritten.
  void retire(const Version& version);

 private:
  struct State {
    /// Nothing if the file cannot be read.
    static std::optional<State> of(const std::string& path);
    bool is_same_file(const State& other) const { return device == other.device && inode == other.inode; }
    bool operator==(const State&) const = default;

    dev_t device;
    ino_t inode;
    off_t bytes;
    int64_t modified_ns;
    std::array<char, 64> header;  // It has checksums, which tell files of one size and age apart.
  };

  void load();
  void reload(bool reports_failure);

  const std::string path_;
  const int threads_;
  MemoryLimit& memory_;
  std::mutex mutex_;
  std::optional<State> seen_, loaded_;
  std::shared_ptr<Version> version_;
  int loads_ = 0;
};

}  // namespace server
