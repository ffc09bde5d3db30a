#include <algorithm>

#include "kiln/target/cost_model.h"
#include "kiln/target/families/families.h"

namespace kiln {

KernelSchedule schedule_window(const Window& window, const KernelBody& body, const Cpu& cpu) {
  expect_unpacked_operands(*body.anchor);
  const Shape& shape = body.result->shape();
  const Dim width = shape[shape.size() - 2];
  const int64_t most_pixels = 8, typical = typical_value(width);
  const int pixels = std::max<int64_t>(1, ceil_div(typical, ceil_div(typical, most_pixels)).constant());
  // Bytes that are only compared and stored fill a whole register.
  const DType dtype = body.anchor->result()->dtype();
  const bool stays_in_bytes = body.anchor->as<Pool>() && size_of(dtype) == 1 &&
                              body.result == body.anchor->result() &&
                              floor_div(shape.back(), cpu.vector_bytes) * cpu.vector_bytes == shape.back();
  const int lanes = stays_in_bytes ? cpu.vector_bytes : lanes_for(shape.back(), cpu.lanes(dtype));
  // Each tap that is written out keeps its weight in a register. A wider window loops over runs of them.
  constexpr int64_t most_unrolled_taps = 7;
  const WindowSchedule schedule{
      .pixels = pixels,
      .lanes = lanes,
      .unrolled_taps = Blocks(window.size.back(), most_unrolled_taps).size.constant(),
      .most_border_runs = 3};
  return {schedule, product(part(shape, 0, -2)), rounding_scratch(body, pixels)};
}

template <>
KernelSchedule schedule_anchor(const Pool& op, const KernelBody& body, const Cpu& cpu) {
  return schedule_window(op.window, body, cpu);
}

}  // namespace kiln
