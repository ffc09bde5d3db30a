#include "kiln/ir/primitives/packing.h"
#include "kiln/target/cost_model.h"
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
KernelSchedule schedule_anchor(const WinogradProduct& op, const KernelBody& body, const Cpu& cpu) {
  expect_unpacked_operands(*body.anchor);
  constexpr int64_t chunk = 64;
  const Dim patches = body.anchor->operand(0)->shape()[0], panels = body.anchor->operand(1)->shape()[0];
  const int lanes = cpu.lanes(DType::f32), vectors = static_cast<int>(panel_width) / lanes;
  const int most_rows = std::min((cpu.vector_registers - vectors - 2) / vectors, 16);
  const Dim tiles = ceil_div(patches, most_rows);
  const Blocks blocks(std::max<int64_t>(typical_value(tiles), 1), winograd_block_patches / most_rows);
  // The extra line keeps the points from competing for the same sets of the cache.
  const WinogradProductSchedule s{.tile = {most_rows, vectors, lanes},
                                  .block_tiles = blocks.size.constant(),
                                  .chunk = chunk,
                                  .point_stride = (chunk + 1) * panel_width,
                                  .unroll = usual_unroll};
  return {s, panels * ceil_div(tiles, s.block_tiles),
          winograd_points(op.tile) * (s.point_stride + s.block_rows() * panel_width) * size_of(DType::f32)};
}

template <>
KernelSchedule schedule_anchor(const WinogradOutput& op, const KernelBody& body, const Cpu& cpu) {
  // The largest tile goes in halves, whose sums fit the registers of any CPU.
  const int64_t pixels = product(op.tile);
  return schedule_transform({.transform = op, .direct_pixels = pixels == 16 ? 8 : pixels},
                            body.anchor->operand(0), cpu);
}

}  // namespace kiln
