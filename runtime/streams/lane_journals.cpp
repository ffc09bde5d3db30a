#include "kiln/runtime/streams/lane_journals.h"

#include <algorithm>

#include "kiln/runtime/state/state_use.h"

namespace kiln::loader {

LaneJournals::LaneJournals(const fb::Executable& executable, const Signature& signature, Variables* variables)
    : commit_stage_(signature.route.stage_count() - 1),
      reaches_(commit_stage_ + 1, INT64_MAX),
      first_slots_{0} {
  const exec_format::Route& route = signature.route;
  for (int stage = route.stage_count() - 1; stage >= 0; --stage)
    if (StateUse(executable, route.stages[stage].entry).commit_step) commit_stage_ = stage;
  for (int stage = 0; stage < route.stage_count(); ++stage) {
    const bool writes = StateUse(executable, route.stages[stage].entry).writes;
    writes_state_ |= writes;
    const bool runs_ahead = writes && stage < commit_stage_ && variables;
    if (runs_ahead)
      reaches_[stage] =
          std::max<int64_t>(route.timetable.depth(stage, commit_stage_),
                            signature.description.pipeline()->stages()->Get(stage)->fifo_depth());
    for (int64_t i = 0; variables && i < (runs_ahead ? reaches_[stage] : 1); ++i)
      slots_.push_back({Journal(*variables)});
    first_slots_.push_back(slots_.size());
  }
}

Journal& LaneJournals::start(int stage, int64_t element) {
  Slot& slot = slots_[first_slots_[stage] + element % (first_slots_[stage + 1] - first_slots_[stage])];
  slot.element = element;
  slot.journal.restart();
  if (stage > commit_stage_) slot.journal.seal();
  return slot.journal;
}

bool LaneJournals::has_committed(int64_t element) const {
  return std::ranges::any_of(
      slots_, [&](const Slot& slot) { return slot.element >= element && slot.journal.is_sealed(); });
}

/// The latest element first, and of one element the latest stage.
bool LaneJournals::undo_from(int64_t element) {
  while (true) {
    Slot* latest = nullptr;
    for (Slot& slot : slots_)
      if (slot.element >= (latest ? latest->element : element)) latest = &slot;
    if (!latest) return true;
    if (!latest->journal.undo()) return false;
    latest->element = no_element;
  }
}

void LaneJournals::forget() {
  for (Slot& slot : slots_) slot.element = no_element;
}

}  // namespace kiln::loader
