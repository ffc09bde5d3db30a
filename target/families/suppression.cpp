#include "kiln/ir/primitives/suppress.h"
#include "kiln/target/families/families.h"

namespace kiln {

template <>
KernelSchedule schedule_anchor(const Suppress& /*op*/, const KernelBody& body, const Cpu& cpu) {
  expect_unpacked_operands(*body.anchor);
  const TensorType& boxes = body.anchor->operand(0)->type();
  const int lanes = lanes_for(boxes.shape[1], cpu.lanes(boxes.dtype));
  constexpr int64_t boxes_for_a_strip = 32;
  const Dim strips = min(floor_div(boxes.shape[1], boxes_for_a_strip) + 1, SuppressionSchedule::most_strips);
  const SuppressionSchedule suppression{.lanes = lanes,
                                        .boxes_for_a_strip = boxes_for_a_strip,
                                        .room = (ceil_div(boxes.shape[1], lanes) + strips) * lanes};
  return {suppression, boxes.shape[0], suppression.room * SuppressionSchedule::planes * size_of(boxes.dtype)};
}

}  // namespace kiln
