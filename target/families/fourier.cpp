#include "kiln/ir/primitives/fourier.h"

#include "kiln/target/families/families.h"

namespace kiln {

template <>
KernelSchedule schedule_anchor(const Fourier& /*op*/, const KernelBody& body, const Cpu& cpu) {
  const TensorType& signals = body.anchor->operand(0)->type();
  const Dim count = product(part(signals.shape, 0, -2)), length = part(signals.shape, -2).front();
  const int lanes = lanes_for(count, cpu.lanes(signals.dtype));
  const FourierSchedule schedule{.radices = *Fourier::radices_of(length.constant()),
                                 .lanes = lanes,
                                 .buffer_vectors = 2 * (length.constant() + lanes)};
  return {schedule, ceil_div(count, lanes), 2 * schedule.buffer_vectors * lanes * size_of(signals.dtype)};
}

}  // namespace kiln
