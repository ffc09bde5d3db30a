#pragma once

#include <exception>
#include <mutex>

#include "kiln/runtime/streams/lane.h"

namespace kiln::loader {

/// The replicas of one entry point that this process runs or follows, in their order.
class Lanes {
 public:
  Lanes(const Executable& executable, const Signature& signature, Devices& devices);

  const Signature& signature() const { return signature_; }
  std::deque<Lane>& all() { return lanes_; }

  /// Takes one element through every stage, as an ordinary call. `times` is for the first replica's steps.
  void run_once(Call& call, Team& team, std::span<StepTime> times);

  /// Ends a call or a stream that has failed, when some stages or replicas have got further than others. Only
  /// the elements before this one keep their writes.
  void undo_from(int64_t element, const std::exception_ptr& cause);

 private:
  void pass_through(Lane& lane, Team& team, std::span<StepTime> times);
  void pass_through_all(Team& team, std::span<StepTime> times);

  const Signature& signature_;
  Devices& devices_;
  std::deque<Lane> lanes_;
  std::vector<Crew::Job> jobs_;  // of a call that needs several replicas here
  std::span<StepTime> times_;
  std::mutex mutex_;
  std::exception_ptr failure_;
  bool has_own_cause_ = false;  // and is not just another replica's failure
};

}  // namespace kiln::loader
