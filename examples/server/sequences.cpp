#include "sequences.h"

#include <utility>

#include "refusal.h"

namespace server {

Sequences::Turn::Turn(Sequences& sequences, const std::string& id, Clock::time_point deadline)
    : sequences_(sequences) {
  std::unique_lock lock(sequences.mutex_);
  record_ = sequences.records_.try_emplace(id).first;
  std::list<const Turn*>& line = record_->second.line;
  line.push_back(this);
  if (sequences.has_moved_up_.wait_until(lock, deadline, [&] { return line.front() == this; })) return;
  line.remove(this);
  throw Refusal("the request has timed out behind others of its sequence", Status::timed_out);
}

Sequences::Turn::~Turn() {
  const std::scoped_lock lock(sequences_.mutex_);
  Record& record = record_->second;
  record.line.pop_front();
  record.idle_since = Clock::now();
  if (!record.state && std::exchange(record.is_counted, false)) --sequences_.counted_;
  if (!record.line.empty())
    sequences_.has_moved_up_.notify_all();
  else if (!record.state)
    sequences_.records_.erase(record_);
}

void Sequences::Turn::reserve() {
  const std::scoped_lock lock(sequences_.mutex_);
  if (record_->second.is_counted) return;
  if (sequences_.counted_ == sequences_.most_)
    throw Refusal("the model has " + std::to_string(sequences_.most_) + " open sequences, which is its limit",
                  Status::too_many_requests);
  record_->second.is_counted = true;
  ++sequences_.counted_;
}

// A sequence that falls idle during the wait is due only after it, so nobody needs to wake this thread.
void Sequences::close_idle_ones(const std::stop_token& stop) {
  std::condition_variable_any stopping;
  std::unique_lock lock(mutex_);
  while (!stop.stop_requested()) {
    const Clock::time_point now = Clock::now();
    Clock::time_point next = now + patience_;
    counted_ -= static_cast<int>(std::erase_if(records_, [&](const auto& named) {
      if (!named.second.line.empty()) return false;
      const Clock::time_point due = named.second.idle_since + patience_;
      if (due > now) next = std::min(next, due);
      return due <= now;
    }));
    stopping.wait_until(lock, stop, next, [] { return false; });
  }
}

}  // namespace server
