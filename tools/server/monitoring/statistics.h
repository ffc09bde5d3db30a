#pragma once

#include <prometheus/histogram.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <string>

#include "kiln/server/base/clock.h"
#include "kiln/server/base/refusal.h"

namespace kiln::server {

/// The three parts of a run, as Triton tells them apart.
struct RunTimes {
  Clock::duration input{}, infer{}, output{};
};

/// What one version of a model has done. Both Triton's statistics and the metrics are views of it.
class Statistics {
 public:
  struct Tally {
    void add(Clock::duration duration) {
      ++count;
      total += duration;
    }
    uint64_t count = 0;
    Clock::duration total{};
  };

  struct RunTally {
    void add(const RunTimes& times);
    Tally input, infer, output;
  };

  struct Counts {
    Tally successes, failures, waits;
    std::map<Status, uint64_t> failures_by_status;
    RunTally runs_by_request;  ///< A run counts once for each request that it has served.
    std::map<int64_t, RunTally> runs_by_size;
    uint64_t runs = 0, rows = 0, prompt_tokens = 0, generated_tokens = 0;
    std::chrono::system_clock::time_point last_request;
  };

  Statistics(std::string model, std::string version);

  /// Each request is counted once, however it ends.
  void count_request(Status status, Clock::duration duration);
  /// Where the time of a request that succeeds has gone.
  void count_service(int64_t rows, Clock::duration wait, const RunTimes& times);
  void count_run(int64_t rows, const RunTimes& times);
  void count_tokens(uint64_t of_prompt, uint64_t generated);

  Counts counts() const;

  const std::string model, version;
  prometheus::Histogram request_seconds, queue_seconds, compute_seconds, batch_sizes;

 private:
  mutable std::mutex mutex_;
  Counts counts_;
};

}  // namespace kiln::server
