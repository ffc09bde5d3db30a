#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "kiln/server/monitoring/statistics.h"

namespace kiln::server {

/// What the whole server has done. No key in it is a client's text, so clients cannot make it grow.
class Monitor {
 public:
  /// By protocol, method and status.
  using CallCounts = std::map<std::tuple<std::string_view, std::string_view, Status>, uint64_t>;

  /// The names must be literals.
  void count_call(std::string_view protocol, std::string_view method, Status status);
  CallCounts call_counts() const;

  /// A version that is loaded again goes on with its counts.
  std::shared_ptr<Statistics> statistics_of(const std::string& model, const std::string& version);
  /// Those of the versions in use, and of the latest that are not, whose last counts a scrape may yet want.
  std::vector<std::shared_ptr<Statistics>> all_statistics() const;

  std::atomic<uint64_t> loads = 0, failed_loads = 0, dropped_answers = 0;
  std::atomic<int64_t> http_connections = 0, grpc_calls = 0;  ///< That are open.

 private:
  mutable std::mutex mutex_;
  CallCounts call_counts_;
  std::vector<std::shared_ptr<Statistics>> statistics_;  // the oldest first
};

}  // namespace kiln::server
