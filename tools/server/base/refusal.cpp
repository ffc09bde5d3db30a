#include "kiln/server/base/refusal.h"

#include "kiln/runtime.hpp"
#include "kiln/server/base/json.h"

namespace kiln::server {
namespace {

/// gRPC sends it in a header, where a byte may take three and 8 KiB are the most.
constexpr size_t longest_message = 800;

Status status_of(kiln_status status) {
  // A step fails on what it is given, such as an index that is out of range.
  if (status == KILN_INVALID_ARGUMENT || status == KILN_RUN_FAILED) return Status::bad_request;
  return status == KILN_OUT_OF_MEMORY ? Status::unavailable : Status::internal_error;
}

}  // namespace

Refusal::Refusal(const std::string& message, Status status)
    : status(status),
      message_(
          as_utf8(message.size() > longest_message ? message.substr(0, longest_message) + "..." : message)) {}

Refusal Refusal::current() try { throw; } catch (const Refusal& refusal) {
  return refusal;
} catch (const runtime::Error& error) {
  return Refusal(error.what(), status_of(error.status()));
} catch (const std::bad_alloc&) {
  return Refusal("out of memory", Status::unavailable);
} catch (const std::exception& error) {
  return Refusal(error.what(), Status::internal_error);
}

}  // namespace kiln::server
