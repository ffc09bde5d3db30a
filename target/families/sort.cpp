#include "kiln/ir/primitives/ordered.h"
#include "kiln/target/families/families.h"

namespace kiln {

template <>
KernelSchedule schedule_anchor(const Argsort& op, const KernelBody& body, const Cpu& cpu) {
  const Value* input = body.anchor->operand(0);
  const Dim length = input->shape()[op.axes[0]];
  const std::vector<IndexMap> maps = joined(body.maps_under(input), body.result_maps());
  const SortSchedule sort{.rows = merge_loops(input->shape(), other_axes(op.axes, input->rank()), maps),
                          .key_type = size_of(input->dtype()) == 8 ? DType::u64 : DType::u32,
                          .lanes = lanes_for(length, cpu.lanes(DType::f32)),
                          .capacity = min(length, 2 * op.count + 8),
                          .fewest_for_radix = 128};
  const Dim keys = 2 * sort.room() + length + sort.lanes;
  return {sort, trip_count(sort.rows), 2 * sort.room() * size_of(DType::i64) + keys * size_of(sort.key_type)};
}

}  // namespace kiln
