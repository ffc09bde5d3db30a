#include "kiln/ir/primitives/suppress.h"
#include "kiln/target/families/families.h"

namespace kiln {

template <>
KernelSchedule schedule_anchor(const Suppress& /*op*/, const KernelBody& body, const Cpu& cpu) {
  expect_unpacked_operands(*body.anchor);
  const TensorType& boxes = body.anchor->operand(0)->type();
  const int lanes = lanes_for(boxes.shape[1], cpu.lanes(boxes.dtype));
  const SuppressionSchedule suppression{.lanes = lanes, .room = ceil_div(boxes.shape[1], lanes) * lanes};
  return {suppression, boxes.shape[0], suppression.room * SuppressionSchedule::planes * size_of(boxes.dtype)};
}

}  // namespace kiln
