#include "kiln/ir/primitives/packing.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/families/families.h"

namespace kiln {
namespace {

/// `items` has a work item for each position of its first axis.
KernelSchedule schedule_transform(WinogradSchedule schedule, const Value* items, const Cpu& cpu) {
  // Bytes are transformed in i16, and few CPUs can mask them.
  const int of_i16 = std::min<int>(cpu.vector_bytes / size_of(DType::i16), panel_width);
  schedule.lanes = items->dtype() == DType::i16 ? of_i16 : cpu.lanes(items->dtype());
  return {schedule, items->shape()[0], 0};
}

ProductInstruction instruction_for(const Value* patches, const Cpu& cpu) {
  if (is_float(patches->dtype())) return ProductInstruction::plain(DType::f32);
  const Dim inputs = patches->shape()[2];
  const bool has_pairs = StridedOperand(patches).map.strides[2] == 1 && floor_div(inputs, 2) * 2 == inputs;
  return has_pairs ? *cpu.product_of(DType::i16, DType::i16)
                   : ProductInstruction{"multiply-add", DType::i16, DType::i16, DType::i32, 1};
}

}  // namespace

template <>
KernelSchedule schedule_anchor(const WinogradInput& op, const KernelBody& body, const Cpu& cpu) {
  expect_unpacked_operands(*body.anchor);
  KernelSchedule schedule = schedule_transform({.transform = op}, body.anchor->result(), cpu);
  schedule.scratch_bytes = rounding_scratch(body, winograd_points(op.tile));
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
  const ProductInstruction instruction = instruction_for(body.anchor->operand(0), cpu);
  const int64_t chunk = 64 * instruction.depth, weight_bytes = size_of(instruction.second);
  const Dim patches = body.anchor->operand(0)->shape()[0], panels = body.anchor->operand(1)->shape()[0];
  const int lanes = cpu.lanes(DType::f32), vectors = static_cast<int>(panel_width) / lanes;
  const int most_rows = std::min((cpu.vector_registers - vectors - 2) / vectors, 16);
  const Dim tiles = ceil_div(patches, most_rows);
  const Blocks blocks(std::max<int64_t>(typical_value(tiles), 1), winograd_block_patches / most_rows);
  // The extra line keeps the points from competing for the same sets of the cache.
  const WinogradProductSchedule s{
      .instruction = instruction,
      .tile = {most_rows, vectors, lanes},
      .transform_lanes = std::min<int>(cpu.vector_bytes / weight_bytes, panel_width * instruction.depth),
      .block_tiles = blocks.size.constant(),
      .chunk = chunk,
      .point_stride = chunk * panel_width + cache_line_bytes / weight_bytes,
      // Adding apart takes the last free register, and LLVM then spills sums in an unrolled loop.
      .unroll = instruction.accumulates ? usual_unroll : 1};
  const int64_t sum_bytes = s.block_rows() * panel_width * size_of(instruction.sum);
  return {s, panels * ceil_div(tiles, s.block_tiles),
          winograd_points(op.tile) * (s.point_stride * weight_bytes + sum_bytes)};
}

template <>
KernelSchedule schedule_anchor(const WinogradOutput& op, const KernelBody& body, const Cpu& cpu) {
  // The largest tile goes in halves, whose sums fit the registers of any CPU.
  const int64_t pixels = product(op.tile);
  return schedule_transform({.transform = op, .direct_pixels = pixels == 16 ? 8 : pixels},
                            body.anchor->operand(0), cpu);
}

}  // namespace kiln
