#include "kiln/server/monitoring/statistics.h"

#include <utility>

namespace kiln::server {
namespace {

const prometheus::Histogram::BucketBoundaries time_bounds{
    1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60},
    size_bounds{1, 2, 4, 8, 16, 32, 64, 128, 256, 1024};

/// Clients choose the sizes, so there must be an end to them.
constexpr size_t most_listed_sizes = 1024;

}  // namespace

void Statistics::RunTally::add(const RunTimes& times) {
  input.add(times.input);
  infer.add(times.infer);
  output.add(times.output);
}

Statistics::Statistics(std::string model, std::string version)
    : model(std::move(model)),
      version(std::move(version)),
      request_seconds(time_bounds),
      queue_seconds(time_bounds),
      compute_seconds(time_bounds),
      batch_sizes(size_bounds) {}

void Statistics::count_request(Status status, Clock::duration duration) {
  request_seconds.Observe(in_seconds(duration));
  const std::scoped_lock lock(mutex_);
  counts_.last_request = std::chrono::system_clock::now();
  (status == Status::ok ? counts_.successes : counts_.failures).add(duration);
  if (status != Status::ok) ++counts_.failures_by_status[status];
}

void Statistics::count_service(int64_t rows, Clock::duration wait, const RunTimes& times) {
  queue_seconds.Observe(in_seconds(wait));
  const std::scoped_lock lock(mutex_);
  counts_.rows += rows;
  counts_.waits.add(wait);
  counts_.runs_by_request.add(times);
}

void Statistics::count_run(int64_t rows, const RunTimes& times) {
  compute_seconds.Observe(in_seconds(times.input + times.infer + times.output));
  batch_sizes.Observe(rows);
  const std::scoped_lock lock(mutex_);
  ++counts_.runs;
  if (counts_.runs_by_size.size() < most_listed_sizes || counts_.runs_by_size.contains(rows))
    counts_.runs_by_size[rows].add(times);
}

void Statistics::count_tokens(uint64_t of_prompt, uint64_t generated) {
  const std::scoped_lock lock(mutex_);
  counts_.prompt_tokens += of_prompt;
  counts_.generated_tokens += generated;
}

Statistics::Counts Statistics::counts() const {
  const std::scoped_lock lock(mutex_);
  return counts_;
}

}  // namespace kiln::server
