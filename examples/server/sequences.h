// Triton's sequences: series of requests to a model with state, each of which has variables of its own.
#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>

#include "version.h"
#include "watchdog.h"

namespace server {

/// What a request says about its sequence.
struct SequencePart {
  std::string id;  ///< As JSON, so that 7 and "7" differ. Empty if the request belongs to none.
  bool starts = false;
  bool ends = false;
};

/// A sequence stays with the version on which it started.
struct SequenceState {
  std::shared_ptr<Version> version;
  kiln::runtime::Context context;
};

/// The open sequences of one model.
class Sequences {
  struct Record;
  using Records = std::map<std::string, Record>;

 public:
  /// A sequence that has had no request for `patience` is closed.
  Sequences(int most, Clock::duration patience) : most_(most), patience_(patience) {}

  /// Waits for the earlier requests that have this id, and then has the id to itself.
  class Turn {
   public:
    /// Throws a Refusal once the deadline has passed.
    Turn(Sequences& sequences, const std::string& id, Clock::time_point deadline);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn();

    /// Null unless the sequence is open. It is open afterwards if this is left set.
    std::unique_ptr<SequenceState>& state() { return record_->second.state; }
    /// Before a sequence is opened. Throws a Refusal if there would be too many.
    void reserve();

   private:
    Sequences& sequences_;
    Records::iterator record_;
  };

 private:
  /// It exists while its sequence is open or has requests.
  struct Record {
    std::list<const Turn*> line;  // The first one alone may touch the state.
    std::unique_ptr<SequenceState> state;
    bool is_counted = false;
    Clock::time_point idle_since;
  };

  void close_idle_ones(const std::stop_token& stop);

  const int most_;
  const Clock::duration patience_;
  std::mutex mutex_;
  std::condition_variable has_moved_up_;
  Records records_;
  int counted_ = 0;
  std::jthread reaper_{[this](const std::stop_token& stop) { close_idle_ones(stop); }};
};

}  // namespace server
