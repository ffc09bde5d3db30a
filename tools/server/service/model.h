#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "kiln/server/models/version_file.h"
#include "kiln/server/scheduling/generator.h"
#include "kiln/server/scheduling/scheduler.h"

namespace kiln::server {

/// A name that is served: the files of its versions, and the requests and sequences that outlast them.
class Model {
 public:
  /// The lowest version first.
  using Files = std::vector<std::shared_ptr<VersionFile>>;

  Model(Environment& environment, std::string name);

  const std::string& name() const { return name_; }
  Files files() const;
  void set_files(Files files);

  /// The file that a call for this version goes to, or null. No version means the highest that has ever
  /// loaded.
  std::shared_ptr<VersionFile> file_for(const std::string& version) const;
  /// Throws a Refusal if that version is not in service.
  std::shared_ptr<Version> version(const std::string& name) const;
  std::vector<std::shared_ptr<Version>> versions_in_service() const;

  /// Whether it has no requests and no sequences.
  bool is_idle() const;

  Scheduler scheduler;
  Generator generator;
  std::atomic<int> calls_behind_load = 0;  ///< Later calls must not overtake them.

 private:
  const std::string name_;
  mutable std::mutex mutex_;
  Files files_;
};

}  // namespace kiln::server
