#pragma once

#include <list>
#include <mutex>
#include <string>

#include "kiln/runtime.hpp"
#include "memory_limit.h"

namespace server {

/// One load of a file. The requests and the sequences that began on it keep it alive, so a reload drops none
/// of them.
class Version {
 public:
  /// `threads` is for each run.
  Version(const std::string& path, int number, int threads, MemoryLimit& memory);

  const std::string& name() const { return name_; }
  kiln::runtime::Entry entry() const { return executable_.entries().front(); }
  bool has_state() const { return executable_.has_state(); }

  /// Its variables have their initial values. No two contexts draw the same random numbers.
  kiln::runtime::Context new_context() const;

  /// One of the contexts that the requests to a model without state share.
  class Lease {
   public:
    explicit Lease(Version& version);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    kiln::runtime::Context& context() { return held_.front(); }

   private:
    Version& version_;
    std::list<kiln::runtime::Context> held_;
  };

 private:
  const std::string name_;
  const int threads_;
  MemoryLimit& memory_;
  const kiln::runtime::Executable executable_;
  const kiln::runtime::Context random_source_;  // It never runs.
  std::mutex mutex_;
  std::list<kiln::runtime::Context> idle_;  // the latest to be used first, since its arena is in the cache
};

}  // namespace server
