#include "kiln/server/monitoring/monitor.h"

#include <algorithm>

namespace kiln::server {

void Monitor::count_call(std::string_view protocol, std::string_view method, Status status) {
  const std::scoped_lock lock(mutex_);
  ++call_counts_[{protocol, method, status}];
}

Monitor::CallCounts Monitor::call_counts() const {
  const std::scoped_lock lock(mutex_);
  return call_counts_;
}

std::shared_ptr<Statistics> Monitor::statistics_of(const std::string& model, const std::string& version) {
  constexpr int most_retired = 32;
  const std::scoped_lock lock(mutex_);
  for (const auto& known : statistics_)
    if (known->model == model && known->version == version) return known;
  const auto is_retired = [](const auto& statistics) { return statistics.use_count() == 1; };
  auto surplus = std::ranges::count_if(statistics_, is_retired) - most_retired;
  std::erase_if(statistics_, [&](const auto& statistics) { return is_retired(statistics) && surplus-- > 0; });
  return statistics_.emplace_back(std::make_shared<Statistics>(model, version));
}

std::vector<std::shared_ptr<Statistics>> Monitor::all_statistics() const {
  const std::scoped_lock lock(mutex_);
  return statistics_;
}

}  // namespace kiln::server
