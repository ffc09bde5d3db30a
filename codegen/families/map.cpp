// Kernels that are one pointwise expression.
//
//   for each vector of the item's chunk of the inner loop:
//     evaluate the expression there, and store it

#include "kiln/codegen/families/kernel.h"

namespace kiln::emit {

template <>
void emit_family(Kernel& kernel, const MapSchedule& schedule) {
  const Loop& inner = schedule.inner;
  const Dim chunks = ceil_div(inner.extent, schedule.chunk);
  kernel.for_each_item([&](Expr item) {
    auto [trip, chunk] =
        split_index(item, schedule.chunk_varies_slowest ? trip_count(schedule.outer) : chunks);
    if (schedule.chunk_varies_slowest) std::swap(trip, chunk);
    Index index = zero_index(kernel.body().result->rank());
    place(index, schedule.outer, trip);
    const Expr begin = chunks == 1 ? Expr(0) : chunk * schedule.chunk;
    vector_loop(
        begin, lesser(begin + schedule.chunk, inner.extent), schedule.lanes,
        [&](Expr first, const Lanes& lanes) {
          if (inner.axis >= 0) index[inner.axis] = first;
          kernel.finish({index, inner.axis, lanes}, std::nullopt);
        },
        known_remainder(inner.extent, schedule.lanes));
  });
}

}  // namespace kiln::emit
