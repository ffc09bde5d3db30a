#include <algorithm>

#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/round_rows.h"
#include "kiln/target/families/families.h"

namespace kiln {

template <>
KernelSchedule schedule_anchor(const RoundRows& op, const KernelBody& body, const Cpu& cpu) {
  const Value* input = body.anchor->operand(0);
  const std::vector<IndexMap> maps = body.maps_under(input);
  const Ints axes = first_axes(input->rank());
  const View* view = input->made_by<View>();
  RoundingSchedule s{.rows = merge_loops(input->shape(), part(axes, 0, -op.rank), maps),
                     .outer = merge_loops(input->shape(), part(axes, -op.rank), maps),
                     .reads_in_place = view && view->map.is_dense() && !input->operand(0)->producer()};
  s.inner = take_innermost(s.outer);
  s.lanes = lanes_for(s.inner.extent, cpu.lanes(DType::f32));
  // The rows are read twice, the second time from the first-level cache.
  const int64_t row_bytes = op.depth_of(input->shape()) * size_of(DType::f32);
  const int64_t groups = cpu.l1_bytes / 2 / (row_bytes * RoundingSchedule::rows_together);
  s.block_rows = groups == 0 ? 1 : std::min<int64_t>(groups, 4) * RoundingSchedule::rows_together;
  return {s, ceil_div(trip_count(s.rows), s.block_rows),
          s.reads_in_place ? 0 : s.block_rows * row_bytes + cpu.vector_bytes};
}

Dim rounding_scratch(const KernelBody& body, int64_t rows) {
  return body.rounding ? body.result->shape().back() * (rows * size_of(DType::f32)) : 0;
}

}  // namespace kiln
