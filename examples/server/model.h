// A .kiln file that is being served: its queue, its sequences and its replacements.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "model_file.h"
#include "sequences.h"
#include "watchdog.h"

namespace server {

struct Capacity {
  int contexts = 1;              ///< Requests that run at once.
  int queue = 32;                ///< Requests that may wait.
  int threads = 0;               ///< For each run.
  double timeout = 60;           ///< Seconds that a request may wait and run.
  int sequences = 64;            ///< That are open at once.
  double sequence_timeout = 60;  ///< Seconds that a sequence stays open without a request.
};

class Model {
 public:
  /// Throws if the file cannot be served.
  Model(std::string path, const Capacity& capacity, MemoryLimit& memory);

  /// The version on which a new request or sequence starts. Throws a Refusal if there is none.
  std::shared_ptr<Version> current() { return file_.current(); }
  Clock::duration timeout() const;
  MemoryLimit& memory() const { return memory_; }

  /// A place among the requests that run or wait. Throws a Refusal if there is none.
  class Ticket {
   public:
    explicit Ticket(Model& model);
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() { --model_.admitted_; }

   private:
    Model& model_;
  };

  class Call;

 private:
  /// A place among the requests that run. Waits for one, and throws a Refusal once the deadline has passed.
  class Slot {
   public:
    Slot(Model& model, Clock::time_point deadline);
    Slot(const Slot&) = delete;
    Slot& operator=(const Slot&) = delete;
    ~Slot();

   private:
    Model& model_;
  };

  const Capacity capacity_;
  MemoryLimit& memory_;
  ModelFile file_;
  std::atomic<int> admitted_ = 0;
  std::mutex mutex_;
  std::condition_variable has_free_slot_;
  int running_ = 0;
  Sequences sequences_;
  Watchdog watchdog_;
};

/// One request's way through a model. Only a `run` that succeeds starts, changes or ends its sequence.
class Model::Call {
 public:
  /// Waits for the request's turn in its sequence.
  Call(Model& model, SequencePart part, Clock::time_point deadline);

  const Version& version() const { return *version_; }
  /// Waits for a slot, lets `prepare` give the context its inputs, and runs. The context holds the outputs
  /// for as long as this lives.
  kiln::runtime::Context& run(const std::function<void(kiln::runtime::Context&)>& prepare);

 private:
  kiln::runtime::Context& choose_context();
  void advance_sequence();
  [[noreturn]] void give_up_version();

  Model& model_;
  const SequencePart part_;
  const Clock::time_point deadline_;
  std::optional<Sequences::Turn> turn_;
  std::shared_ptr<Version> version_;
  std::optional<Slot> slot_;
  std::optional<Version::Lease> lease_;
  std::unique_ptr<SequenceState> detached_;  // of a sequence that has yet to start, or has ended
};

}  // namespace server
