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

  // Those that more than one part of the server gives.
  static Refusal client_gone() { return Refusal("the client has gone", Status::abandoned); }
  static Refusal stopping() { return Refusal("the server is stopping", Status::unavailable); }
  static Refusal queue_full() { return Refusal("the model's queue is full", Status::too_many_requests); }
  static Refusal too_slow() { return Refusal("the request has not arrived in time", Status::too_slow); }
  /// `place` ends the sentence.
  static Refusal timed_out(const std::string& place) {
    return Refusal("the request has timed out " + place, Status::timed_out);
  }

  /// Names the input, if the fault is the request's.
  Refusal of_input(const std::string& name, const char* advice = "") const;

  const char* what() const noexcept override { return message_.c_str(); }

  Status status;

 private:
  std::string message_;
};

}  // namespace kiln::server
