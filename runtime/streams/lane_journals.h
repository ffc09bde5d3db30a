#pragma once

#include <deque>
#include <vector>

#include "kiln/runtime/load/signature.h"
#include "kiln/runtime/state/journal.h"

namespace kiln::loader {

/// What the stages of one replica have overwritten for the elements that are under way. An element commits in
/// one stage. Those before it may have run ahead by then, and so keep a journal for each element.
class LaneJournals {
 public:
  /// `variables` is null if the replica is in other ranks.
  LaneJournals(const fb::Executable& executable, const Signature& signature, Variables* variables);

  bool writes_state() const { return writes_state_; }
  /// The first stage with a commit step, or else the last: there the element commits once the steps are done.
  int commit_stage() const { return commit_stage_; }
  /// How many elements a stage may have begun that are not yet through the commit stage.
  int64_t reach_of(int stage) const { return reaches_[stage]; }

  Journal& start(int stage, int64_t element);
  /// Whether a commit has begun for this element or a later one.
  bool has_committed(int64_t element) const;
  /// Undoes this element and all later ones. False if the system refuses.
  bool undo_from(int64_t element);
  void forget();

 private:
  static constexpr int64_t no_element = -1;

  struct Slot {
    Journal journal;
    int64_t element = no_element;
  };

  bool writes_state_ = false;
  int commit_stage_;
  std::vector<int64_t> reaches_;
  std::vector<size_t> first_slots_;  // of each stage, and then their end
  std::deque<Slot> slots_;
};

}  // namespace kiln::loader
