#include "kiln/target/families/families.h"

namespace kiln {
namespace {

/// `items` has a work item for each position of its first axis.
KernelSchedule schedule_transform(WinogradSchedule schedule, const Value* items, const Cpu& cpu) {
  schedule.lanes = cpu.lanes(items->dtype());
  return {schedule, items->shape()[0], 0};
}

}  // namespace

template <>
KernelSchedule schedule_anchor(const WinogradInput& op, const KernelBody& body, const Cpu& cpu) {
  expect_unpacked_operands(*body.anchor);
  return schedule_transform({.transform = op}, body.anchor->result(), cpu);
}

template <>
KernelSchedule schedule_anchor(const WinogradFilter& op, const KernelBody& body, const Cpu& cpu) {
  expect_unpacked_operands(*body.anchor);
  return schedule_transform({.transform = op}, body.anchor->operand(0), cpu);
}

template <>
KernelSchedule schedule_anchor(const WinogradOutput& op, const KernelBody& body, const Cpu& cpu) {
  // The largest tile goes in halves, whose sums fit the registers of any CPU.
  const int64_t pixels = product(op.tile);
  return schedule_transform({.transform = op, .direct_pixels = pixels == 16 ? 8 : pixels},
                            body.anchor->operand(0), cpu);
}

}  // namespace kiln
