#include "kiln/server/scheduling/job.h"

#include <algorithm>
#include <utility>

namespace kiln::server {

Job::Job(Environment& environment, std::shared_ptr<Call> call, Request request, std::string entry_name)
    : environment(environment),
      call(std::move(call)),
      request(std::move(request)),
      entry_name(std::move(entry_name)) {
  // A request can ask for less time than the server gives, in microseconds.
  const double asked = this->request.parameters.count("timeout").value_or(0) * 1e-6,
               most = environment.settings.timeout;
  deadline = queued + from_seconds(asked > 0 ? std::min(asked, most) : most);
}

std::optional<Refusal> Job::interruption(const char* place) const {
  if (call->is_abandoned()) return Refusal::client_gone();
  if (Clock::now() >= deadline) return Refusal::timed_out(place);
  if (environment.phase == Phase::cancelling) return Refusal::stopping();
  return std::nullopt;
}

void Job::assign_to(std::shared_ptr<Version> chosen) {
  version = std::move(chosen);
  call->statistics = version->statistics();
}

void Job::expect_version() const {
  if (!version) throw Refusal(*why_no_version);
}

}  // namespace kiln::server
