// Triton's sequences: series of requests to a model with state, each of which has variables of its own.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "kiln/server/models/version.h"

namespace kiln::server {

/// A sequence stays with the version on which it started.
struct SequenceState {
  explicit SequenceState(std::shared_ptr<Version> start) : version(std::move(start)), context(*version) {}

  const std::shared_ptr<Version> version;
  MeteredContext context;
};

/// The sequences of one model. Its scheduler's lock guards them.
class Sequences {
 public:
  explicit Sequences(int most) : most_(most) {}

  bool contains(const std::string& id) const { return records_.contains(id); }
  bool is_running(const std::string& id) const;
  bool empty() const { return records_.empty(); }
  int open_count() const { return counted_; }

  /// Each request says when it begins to wait, and when it has been answered. A turn lasts until then, so
  /// that the answers stay in order.
  void arrive(const std::string& id);
  void leave(const std::string& id, bool had_turn);

  /// Lends the state to the request that is to run. It is null unless the sequence is open.
  std::unique_ptr<SequenceState> begin_turn(const std::string& id);
  /// Before a turn opens its sequence. Throws a Refusal if there would be too many.
  void reserve(const std::string& id);
  /// The sequence is open afterwards if it is given a state.
  void take_back(const std::string& id, std::unique_ptr<SequenceState> state);

  /// Closes those that have had no request since then, and gives their states to be freed outside the lock.
  std::vector<std::unique_ptr<SequenceState>> close_idle_since(Clock::time_point time);

 private:
  /// It exists while its sequence is open or has requests.
  struct Record {
    std::unique_ptr<SequenceState> state;
    int requests = 0;
    bool is_running = false, is_counted = false;
    Clock::time_point idle_since;
  };

  const int most_;
  std::map<std::string, Record> records_;
  int counted_ = 0;
  // No sequence has been idle for longer, so `close_idle_since` seldom has to search.
  Clock::time_point longest_idle_since_;
};

}  // namespace kiln::server
