#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/round_blocks.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/target/families/families.h"

namespace kiln {

template <>
KernelSchedule schedule_anchor(const Pack& op, const KernelBody& body, const Cpu& /*cpu*/) {
  return {PackSchedule{}, product(part(body.anchor->result()->shape(), 0, op.batch_rank + 1)), 0};
}

template <>
KernelSchedule schedule_anchor(const PackRows& /*op*/, const KernelBody& body, const Cpu& /*cpu*/) {
  return {RowPackSchedule{}, body.anchor->result()->shape()[0], 0};
}

template <>
KernelSchedule schedule_anchor(const RoundBlocks& /*op*/, const KernelBody& body, const Cpu& /*cpu*/) {
  return {RowPackSchedule{}, body.anchor->result()->shape()[0], 0};
}

}  // namespace kiln
