// Scatter. Positions that can name the same element stay in one work item and in order, so threads never meet
// and their number never shows.
//
//   for each position along the axes on which values can meet, in order:
//     for each vector of the item's chunk:
//       check the index; output[index] = the value, or the value combined with what is there

#include "kiln/ir/primitives/scatter.h"

#include "kiln/codegen/body/reduction.h"
#include "kiln/codegen/families/kernel.h"

namespace kiln::emit {

template <>
void emit_family(Kernel& kernel, const ScatterSchedule& schedule) {
  const Node& node = *kernel.body().scatter;
  const Scatter& scatter = *node.as<Scatter>();
  const auto write = [&](const Position& at) {
    const Expr index = kernel.checked_index(node, kernel.evaluate(node.operand(1), {at.index}), scatter.limit,
                                            scatter.wraps);
    const Pointer target = kernel.output() + offset_of(scatter.map, at.index) + index * scatter.stride;
    const Expr value = kernel.evaluate(node.operand(2), at);
    target.store(scatter.combines ? combining(scatter.reduction)(target.load(at.lanes), value) : value,
                 at.lanes);
  };

  const Loop& inner = schedule.inner;
  const Dim chunks = ceil_div(inner.extent, schedule.chunk);
  kernel.for_each_item([&](Expr item) {
    const auto [group, chunk] = split_index(item, chunks);
    Index index = zero_index(std::ssize(scatter.map.shape));
    const Expr begin = chunks == 1 ? Expr(0) : chunk * schedule.chunk, first_trip = group * schedule.together;
    const Expr trips = schedule.together == 1
                           ? Expr(1)
                           : lesser(Expr(trip_count(schedule.apart)) - first_trip, schedule.together);
    loop(0, trip_count(schedule.in_order), [&](Expr step) {
      place(index, schedule.in_order, step);
      loop(0, trips, [&](Expr trip) {
        place(index, schedule.apart, first_trip + trip);
        vector_loop(
            begin, lesser(begin + schedule.chunk, inner.extent), schedule.lanes,
            [&](Expr first, const Lanes& lanes) {
              if (inner.axis >= 0) index[inner.axis] = first;
              write({index, inner.axis, lanes});
            },
            known_remainder(inner.extent, schedule.lanes));
      });
    });
  });
}

}  // namespace kiln::emit
