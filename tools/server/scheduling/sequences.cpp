#include "kiln/server/scheduling/sequences.h"

#include <algorithm>
#include <utility>

namespace kiln::server {

bool Sequences::is_running(const std::string& id) const {
  const auto found = records_.find(id);
  return found != records_.end() && found->second.is_running;
}

void Sequences::arrive(const std::string& id) { ++records_[id].requests; }

void Sequences::leave(const std::string& id, bool had_turn) {
  Record& record = records_.at(id);
  if (had_turn) record.is_running = false;
  record.idle_since = Clock::now();
  if (--record.requests == 0 && !record.state) records_.erase(id);
}

std::unique_ptr<SequenceState> Sequences::begin_turn(const std::string& id) {
  Record& record = records_.at(id);
  record.is_running = true;
  return std::move(record.state);
}

void Sequences::reserve(const std::string& id) {
  Record& record = records_.at(id);
  if (record.is_counted) return;
  if (counted_ == most_)
    throw Refusal("the model has " + std::to_string(most_) + " open sequences, which is its limit",
                  Status::too_many_requests);
  record.is_counted = true;
  ++counted_;
}

void Sequences::take_back(const std::string& id, std::unique_ptr<SequenceState> state) {
  Record& record = records_.at(id);
  record.state = std::move(state);
  if (!record.state && std::exchange(record.is_counted, false)) --counted_;
}

std::vector<std::unique_ptr<SequenceState>> Sequences::close_idle_since(Clock::time_point time) {
  std::vector<std::unique_ptr<SequenceState>> closed;
  if (time < longest_idle_since_) return closed;
  longest_idle_since_ = Clock::now();
  for (auto& [id, record] : records_) {
    if (record.requests > 0) continue;
    if (record.idle_since <= time)
      closed.push_back(std::move(record.state));
    else
      longest_idle_since_ = std::min(longest_idle_since_, record.idle_since);
  }
  counted_ -= static_cast<int>(std::erase_if(
      records_, [](const auto& named) { return named.second.requests == 0 && !named.second.state; }));
  return closed;
}

}  // namespace kiln::server
