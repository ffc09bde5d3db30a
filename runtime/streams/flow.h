#pragma once

#include <limits>

#include "kiln/runtime/streams/lane.h"

namespace kiln::loader {

/// How far the elements of a stream have come along one lane, and what may happen next. The stream's lock
/// guards it.
class Flow {
 public:
  /// Room for the elements that a step of the program reads or writes.
  struct Queue {
    Ring ring;
    int64_t put = 0, taken = 0;

    bool has_room() const { return put - taken < ring.depth(); }
  };

  /// `depth` elements can wait before the first stage, and as many after the last. The first has the turns of
  /// element number `start`.
  Flow(Lane& lane, const Signature& signature, int64_t depth, int64_t start);

  /// Whether the stage's next element has come, and has free slots for its results and its journal. Stage -1
  /// is the application.
  bool can_advance(int stage) const;
  int64_t done(int stage) const { return counts_[stage + 1]; }
  int64_t& done(int stage) { return counts_[stage + 1]; }
  /// The elements that the application has pushed, has been given, and could be given.
  int64_t& pushed() { return counts_.front(); }
  int64_t& released() { return counts_.back(); }
  int64_t finished() const { return done(route_.stage_count() - 1); }

  /// Of some stages that share a thread, the one whose turn it is; -1 if they have all reached the limit.
  int next_of(std::span<const int> stages) const;

  Lane& lane;
  int64_t limit = std::numeric_limits<int64_t>::max();  ///< No stage goes on to this element.
  std::vector<int64_t> sent;                            ///< By each stage to the other ranks.
  std::vector<Queue> infeeds, outfeeds;

 private:
  const exec_format::Route& route_;
  const int64_t start_;
  std::vector<int64_t> counts_;
};

}  // namespace kiln::loader
