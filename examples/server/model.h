// A .kiln file that is being served: its contexts, its queue and its replacements.
#pragma once

#include <sys/stat.h>

#include <atomic>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "kiln/runtime.hpp"
#include "watchdog.h"

namespace server {

struct Capacity {
  int contexts = 1;     ///< Requests that run at once.
  int queue = 32;       ///< Requests that may wait for a context.
  int threads = 0;      ///< For each run.
  double timeout = 60;  ///< Seconds that a request may wait and run.
};

/// One load of a file. The requests that began on it keep it alive, so a reload drops none of them.
class Version {
 public:
  Version(const std::string& path, int number, const Capacity& capacity);

  const std::string& name() const { return name_; }
  kiln::runtime::Entry entry() const { return executable_.entries().front(); }
  int context_count() const { return context_count_; }

  Clock::duration timeout() const { return timeout_; }

  /// Waits for a context, and has it to itself. Both throw a Refusal once the deadline has passed.
  class Lease {
   public:
    Lease(Version& version, Clock::time_point deadline);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    kiln::runtime::Context& context() { return held_.front(); }
    void run();

   private:
    Version& version_;
    const Clock::time_point deadline_;
    std::list<kiln::runtime::Context> held_;
  };

 private:
  const std::string name_;
  const kiln::runtime::Executable executable_;
  const int context_count_;
  const Clock::duration timeout_;
  std::mutex mutex_;
  std::condition_variable has_idle_;
  std::list<kiln::runtime::Context> idle_;  // the latest to be used first, since its arena is in the cache
  Watchdog watchdog_;
};

class Model {
 public:
  /// Throws if the file cannot be served.
  Model(std::string path, const Capacity& capacity);

  /// Loads the file first if it has been replaced. One that does not load leaves the earlier version in
  /// service.
  std::shared_ptr<Version> current();

  /// A place among the requests that run or wait. Throws a Refusal if there is none.
  class Ticket {
   public:
    Ticket(Model& model, const Version& version);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() { --model_.admitted_; }

   private:
    Model& model_;
  };

 private:
  struct FileState {
    static std::optional<FileState> of(const std::string& path);
    bool is_same_file(const FileState& other) const { return device == other.device && inode == other.inode; }
    bool operator==(const FileState&) const = default;

    dev_t device;
    ino_t inode;
    off_t bytes;
    int64_t modified_ns;
  };

  void load();
  void reload();

  const std::string path_;
  const Capacity capacity_;
  std::atomic<int> admitted_ = 0;
  std::mutex mutex_;
  std::optional<FileState> seen_, loaded_;
  std::shared_ptr<Version> version_;
  int loads_ = 0;
};

}  // namespace server
