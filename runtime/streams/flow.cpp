#include "kiln/runtime/streams/flow.h"

#include "kiln/exec_format/fields.h"

namespace kiln::loader {

Flow::Flow(Lane& lane, const Signature& signature, int64_t depth, int64_t start)
    : lane(lane),
      sent(signature.route.stages.size()),
      route_(signature.route),
      start_(start),
      counts_(route_.stages.size() + 2) {
  for (size_t i = 0; i < route_.wires.size(); ++i) {
    const exec_format::Route::Wire& wire = route_.wires[i];
    const int64_t queued = wire.producer < 0                            ? depth
                           : wire.last_consumer == route_.stage_count() ? depth - 1
                                                                        : 0;
    lane.wire(i).set_depth(wire.depth + queued);
  }
  for (const fb::TensorSpec* feed : exec_format::or_empty(signature.description.streamed_inputs()))
    infeeds.emplace_back(Queue{Ring(lane.allocator())}).ring.set_depth(feed->depth());
  for (const fb::TensorSpec* feed : exec_format::or_empty(signature.description.streamed_outputs()))
    outfeeds.emplace_back(Queue{Ring(lane.allocator())}).ring.set_depth(feed->depth());
}

bool Flow::can_advance(int stage) const {
  const int64_t element = done(stage);
  if (stage >= 0 && done(stage - 1) <= element) return false;
  const exec_format::Timetable& timetable = route_.timetable;
  if (stage == 0 && timetable.schedule == fb::Schedule::Sequential &&
      finished() < element - (start_ + element) % timetable.batch)
    return false;
  if (const LaneJournals& journals = lane.journals();
      stage >= 0 && element - done(journals.commit_stage()) >= journals.reach_of(stage))
    return false;
  for (size_t i = stage < 0 ? 0 : route_.stages[stage].first_output;
       i < route_.wires.size() && route_.wires[i].producer == stage; ++i) {
    const int64_t previous = element - lane.wire(i).depth();  // in the same slot
    if (done(route_.wires[i].last_consumer) <= previous ||
        (stage >= 0 && lane.sends(stage) && sent[stage] <= previous))
      return false;
  }
  return true;
}

int Flow::next_of(std::span<const int> stages) const {
  int next = -1;
  const auto turn = [&](int stage) { return route_.timetable.turn(stage, start_ + done(stage)); };
  for (const int stage : stages)
    if (done(stage) < limit && (next < 0 || turn(stage) < turn(next))) next = stage;
  return next;
}

}  // namespace kiln::loader
