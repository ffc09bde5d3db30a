#pragma once

#include "kiln/os/forks.h"
#include "kiln/runtime/load/load_options.h"
#include "kiln/runtime/streams/flow.h"
#include "kiln/runtime/streams/lanes.h"
#include "kiln/runtime/streams/monitor.h"

namespace kiln::loader {

/// An entry point that runs over and over on threads of its own, between queues. Any thread may call it.
///
/// If the entry point is independent, its elements are dealt out to the replicas in turn. Otherwise every
/// replica gets each of them, and the application gets the first replica's results.
class Stream final : private Feeds {
 public:
  /// `start` is how far a round of training has come.
  Stream(Lanes& lanes, Devices& devices, const StreamOptions& options, int64_t start);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  /// A null `feed` stands for the entry point's own inputs, or outputs.
  void push(const char* feed, std::span<const kiln_tensor> tensors, Monitor::Deadline deadline);
  void pop(const char* feed, std::span<kiln_tensor> tensors, Monitor::Deadline deadline);
  void close();
  void cancel();

  /// Whether its threads have nothing left to do.
  bool has_ended();
  std::vector<StageTime> stage_times();

 private:
  /// The application's end of a queue.
  struct End {
    int64_t count = 0;
    bool is_busy = false;     // a push is copying
    std::vector<Slot> given;  // to the latest pop
  };

  // The application's side, in stream_queues.cpp.
  void require_threads() const;
  void check_element(std::span<const kiln_tensor> tensors);
  void push_element(std::span<const kiln_tensor> tensors, Monitor::Deadline deadline);
  void push_streamed(size_t feed, const kiln_tensor& tensor, Monitor::Deadline deadline);
  template <class HasRoom, class Copy, class Commit>
  void push_by(End& end, Monitor::Deadline deadline, const HasRoom& has_room, const Copy& copy,
               const Commit& commit);
  void pop_element(Monitor::Lock& lock, Monitor::Deadline deadline);
  void pop_streamed(size_t feed, Monitor::Lock& lock, Monitor::Deadline deadline);
  std::optional<int64_t> poppable_element() const;
  [[noreturn]] void report_end() const;
  void move(int replica, const fb::Feed& step, std::span<const size_t> numbers, const Memory& memory,
            const Frame* frame) override;

  // The devices' side, in stream.cpp.
  void add_jobs(Flow& flow, int first_position, int positions);
  void run_stages(Flow& flow, std::span<const int> stages, Team& team);
  void send_results(Flow& flow, int stage);
  template <class Work>
  void unlocked(Monitor::Lock& lock, Flow& flow, int64_t& count, const Work& work);
  void note_failure(int64_t element, bool has_own_cause);
  void end_job(Monitor::Lock& lock);
  int64_t first_element_to_drop();
  /// Whether this process is a fork of the one that has the stream's threads.
  bool is_inherited() const;

  /// How many of the stream's first `count` elements go along a flow.
  int64_t share_of(const Flow& flow, int64_t count) const;
  bool is_delivered(const Flow& flow) const { return is_dealt_ || flow.lane.replica() == 0; }
  void stop_at(int64_t count);

  const Signature& signature_;
  Lanes& lanes_;
  Devices& devices_;
  const StreamOptions options_;
  const ProcessId process_;
  const bool is_dealt_;
  const bool runs_by_itself_;  // It has infeeds, and no inputs of its own to wait for.

  Monitor monitor_;
  std::deque<Flow> flows_;
  End inputs_, outputs_;
  std::vector<End> infeeds_, outfeeds_;
  Dimensions pushed_dimensions_;
  bool is_closed_ = false;
  bool is_cancelled_ = false;
  bool has_ended_ = false;
  std::exception_ptr failure_;  // Of the earliest element, as an unpipelined run would have it.
  int64_t failed_element_ = 0;
  size_t running_jobs_ = 0;
  std::vector<StageTime> stage_times_;
  std::vector<Crew::Job> jobs_;
};

}  // namespace kiln::loader
