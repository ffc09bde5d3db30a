// Rounds the input of a product to rows of integers, where the kernel that makes it cannot.
//
//   for each few rows of the item:
//     evaluate them into scratch, unless they lie in memory as they are
//     round them

#include "kiln/codegen/families/kernel.h"
#include "kiln/codegen/families/row_rounding.h"

namespace kiln::emit {
namespace {

void evaluate_row(const Kernel& kernel, const RoundingSchedule& schedule, Expr row, Pointer to) {
  const Value* input = kernel.anchor().operand(0);
  const Loop& inner = schedule.inner;
  Index index = zero_index(input->rank());
  place(index, schedule.rows, row);
  loop(0, trip_count(schedule.outer), [&](Expr trip) {
    place(index, schedule.outer, trip);
    vector_loop(
        0, inner.extent, schedule.lanes,
        [&](Expr first, const Lanes& lanes) {
          if (inner.axis >= 0) index[inner.axis] = first;
          // What lies beyond the run is written again by the next one, or is spare.
          (to + trip * inner.extent + first)
              .store(splat(kernel.evaluate(input, {index, inner.axis, lanes}), schedule.lanes));
        },
        known_remainder(inner.extent, schedule.lanes));
  });
}

}  // namespace

template <>
void emit_family(Kernel& kernel, const RoundingSchedule& schedule) {
  const RoundRows& op = *kernel.anchor().as<RoundRows>();
  const Value* input = kernel.anchor().operand(0);
  const int64_t depth = op.depth_of(input->shape());
  kernel.for_each_item([&](Expr item) {
    const Expr first = item * schedule.block_rows;
    const Expr count = schedule.block_rows == 1
                           ? Expr(1)
                           : lesser(Expr(trip_count(schedule.rows)) - first, schedule.block_rows);
    const Pointer rows = schedule.reads_in_place ? kernel.address(StridedOperand(input)) + first * depth
                                                 : kernel.scratch(DType::f32);
    if (!schedule.reads_in_place)
      loop(0, count, [&](Expr i) { evaluate_row(kernel, schedule, first + i, rows + i * depth); });
    round_rows(op, depth, rows, count, kernel.output() + first * op.elements_for(depth));
  });
}

}  // namespace kiln::emit
