#include "kiln/ir/primitives/packing.h"
#include "kiln/target/families/families.h"

namespace kiln {
namespace {

/// `items` has a work item for each position of its first axis.
KernelSchedule schedule_transform(WinogradSchedule schedule, const Value* items, const Cpu& cpu) {
  // The transforms of bytes work in i16.
  schedule.lanes =
      cpu.lanes(items->dtype()) * (size_of(items->dtype()) <= 2 && is_integer(items->dtype()) ? 2 : 1);
  return {schedule, items->shape()[0], 0};
}

}  // namespace

template <>
KernelSchedule schedule_anchor(const WinogradInput& op, const KernelBody& body, const Cpu& cpu) {
  expect_unpacked_operands(*body.anchor);
  KernelSchedule schedule = schedule_transform({.transform = op}, body.anchor->result(), cpu);
  // Few CPUs can mask bytes.
  int& lanes = std::get<WinogradSchedule>(schedule.family).lanes;
  if (is_integer(body.anchor->result()->dtype())) lanes = std::min<int>(lanes, panel_width);
  return schedule;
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
