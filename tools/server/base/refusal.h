#pragma once

#include <exception>
#include <string>

namespace kiln::server {

/// How a call has ended, by HTTP's numbers, on either protocol.
enum class Status {
  ok = 200,
  bad_request = 400,
  forbidden = 403,
  not_found = 404,
  method_not_allowed = 405,
  too_slow = 408,
  too_large = 413,
  unsupported_media_type = 415,
  too_many_requests = 429,
  abandoned = 499,
  internal_error = 500,
  not_implemented = 501,
  unavailable = 503,
  timed_out = 504,
};

/// Ends a call with an error. The message may quote the client, so it is cut short and made valid UTF-8.
class Refusal : public std::exception {
 public:
  explicit Refusal(const std::string& message, Status status = Status::bad_request);

  /// For the exception that is being handled.
  static Refusal current();

  const char* what() const noexcept override { return message_.c_str(); }

  Status status;

 private:
  std::string message_;
};

}  // namespace kiln::server
