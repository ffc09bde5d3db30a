#pragma once

#include <memory>
#include <optional>
#include <string>

#include "kiln/server/calls/call.h"
#include "kiln/server/models/version.h"

namespace kiln::server {

/// A request that has been read, on its way through a model.
struct Job {
  Job(Environment& environment, std::shared_ptr<Call> call, Request request, std::string entry_name);

  /// Why it should not go on, if there is a reason. `place` ends the sentence "the request has timed out".
  std::optional<Refusal> interruption(const char* place) const;
  /// Makes `chosen` the version that serves it and counts it.
  void assign_to(std::shared_ptr<Version> chosen);
  /// Throws why it has no version, if it has none.
  void expect_version() const;

  Environment& environment;
  const std::shared_ptr<Call> call;
  Request request;
  const std::string entry_name;
  const Clock::time_point queued = Clock::now();
  Clock::time_point deadline;
  std::shared_ptr<Version> version;
  /// Only a sequence can go on without a version in service, on the one on which it started.
  std::optional<Refusal> why_no_version;
};

}  // namespace kiln::server
