#include "kiln/server/base/refusal.h"

#include "kiln/runtime.hpp"
#include "kiln/server/base/json.h"

namespace kiln::server {
namespace {

/// gRPC sends it in a header, where a byte may take three and 8 KiB are the most.
constexpr size_t longest_message = 800;

}  // namespace

Refusal::Refusal(const std::string& message, Status status)
    : status(status),
      message_(
          as_utf8(message.size() > longest_message ? message.substr(0, longest_message) + "..." : message)) {}

Refusal Refusal::of_input(const std::string& name, const char* advice) const {
  return status == Status::bad_request ? Refusal("input '" + name + "': " + message_ + advice) : *this;
}

Refusal Refusal::current() try { throw; } catch (const Refusal& refusal) {
  return refusal;
} catch (const runtime::Error& error) {
  if (error.status() == KILN_OUT_OF_MEMORY)
    return Refusal("the model would take more memory than the server has left within its --max-memory",
                   Status::unavailable);
  // A step fails on what it is given, such as an index that is out of range.
  const bool is_clients_fault = error.status() == KILN_INVALID_ARGUMENT || error.status() == KILN_RUN_FAILED;
  return Refusal(error.what(), is_clients_fault ? Status::bad_request : Status::internal_error);
} catch (const std::bad_alloc&) {
  return Refusal("out of memory", Status::unavailable);
} catch (const std::exception& error) {
  return Refusal(error.what(), Status::internal_error);
}

}  // namespace kiln::server
