#include "kiln/target/schedule.h"

#include <algorithm>

#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/ordered.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/products.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/ir/primitives/widen.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/ir/primitives/winograd.h"
#include "kiln/target/cost_model.h"

namespace kiln {
namespace {

Schedule schedule_map(const KernelBody& body, const Cpu& cpu) {
  const std::vector<IndexMap> maps = body.result_maps();
  const Shape& shape = body.result->shape();
  Loops outer = merge_loops(shape, first_axes(std::ssize(shape)), maps);
  const Loop inner = take_innermost(outer);
  const bool transposes = count_strided(inner, maps) > 0;
  const int64_t chunk = transposes ? 128 : 1024;
  const int lanes = is_block(body.result->dtype()) ? 1 : lanes_for(inner.extent, cpu.lanes(DType::f32));
  return {MapSchedule{outer, inner, lanes, chunk, transposes},
          trip_count(outer) * ceil_div(inner.extent, chunk), 0};
}

int lanes_along_row(const Node& anchor, const Cpu& cpu) {
  const DType dtype = anchor.result()->dtype();
  // A vector is scanned as a tree, whose partial products only a wider type can keep in range. An f64 holds
  // the product of 8 f32.
  if (const auto* scan = anchor.as<Accumulate>();
      scan && is_float(dtype) && scan->reduction == Reduction::product)
    return dtype == DType::f64 ? 1 : 8;
  // Four registers of partial sums hide the latency of adding.
  return std::min(4 * cpu.lanes(dtype), 32);
}

Schedule schedule_rows(const KernelBody& body, const Cpu& cpu) {
  const Value* input = body.anchor->operand(0);
  const Ints& axes = *row_axes(body.anchor->op());
  const std::vector<IndexMap> reads = body.maps_under(input), maps = joined(reads, body.result_maps());
  RowSchedule rows{.kept = merge_loops(input->shape(), other_axes(axes, input->rank()), maps),
                   .reduced = merge_loops(input->shape(), axes, maps)};
  rows.across_rows = !rows.kept.empty() &&
                     (rows.reduced.empty() ||
                      count_strided(rows.kept.back(), reads) < count_strided(rows.reduced.back(), reads));
  const Dim length = trip_count(rows.reduced);
  rows.vector_loop = take_innermost(rows.across_rows ? rows.kept : rows.reduced);
  rows.lanes = lanes_for(rows.vector_loop.extent, rows.across_rows ? 16 : lanes_along_row(*body.anchor, cpu));
  rows.keeps_row = body.anchor->as<Softmax>() || (body.anchor->as<Normalize>() && !input->made_by<View>());

  const Dim items =
      trip_count(rows.kept) * (rows.across_rows ? ceil_div(rows.vector_loop.extent, rows.lanes) : 1);
  const Dim kept_elements = rows.across_rows ? length * rows.lanes : length + rows.lanes;
  return {rows, items, rows.keeps_row ? kept_elements * size_of(compute_type(input->dtype())) : 0};
}

Schedule schedule_scatter(const KernelBody& body, const Cpu& cpu) {
  const IndexMap& target = body.store;
  const std::vector<IndexMap> index_maps = body.maps_under(body.scatter->operand(1));
  const std::vector<IndexMap> maps = joined(index_maps, body.result_maps());
  Ints meeting = first_axes(std::ssize(target.shape));
  std::erase_if(meeting, [&](int64_t axis) { return target.strides[axis] != 0; });
  ScatterSchedule scatter{
      .apart = merge_loops(target.shape, other_axes(meeting, std::ssize(target.shape)), maps),
      .in_order = merge_loops(target.shape, meeting, maps),
      .lanes = 1,
      .chunk = 256};
  if (!scatter.apart.empty() && target.strides[scatter.apart.back().axis] == 1) {
    scatter.inner = take_innermost(scatter.apart);
    const auto is_uniform = [&](const IndexMap& map) { return map.strides[scatter.inner.axis] == 0; };
    if (std::ranges::all_of(index_maps, is_uniform) && !is_block(body.result->dtype()))
      scatter.lanes = lanes_for(scatter.inner.extent, cpu.lanes(DType::f32));
  }
  return {scatter, trip_count(scatter.apart) * ceil_div(scatter.inner.extent, scatter.chunk), 0};
}

Schedule schedule_sort(const KernelBody& body, const Cpu& cpu) {
  const Argsort& op = *body.anchor->as<Argsort>();
  const Value* input = body.anchor->operand(0);
  const Dim length = input->shape()[op.axes[0]];
  const SortSchedule sort{merge_loops(input->shape(), other_axes(op.axes, input->rank()),
                                      joined(body.maps_under(input), body.result_maps())),
                          size_of(input->dtype()) == 8 ? DType::u64 : DType::u32,
                          lanes_for(length, cpu.lanes(DType::f32)), min(length, 2 * op.count + 8)};
  const Dim keys = 2 * sort.room() + length + sort.lanes;
  return {sort, trip_count(sort.rows), 2 * sort.room() * size_of(DType::i64) + keys * size_of(sort.key_type)};
}

Schedule schedule_window(const KernelBody& body, const Cpu& cpu) {
  const Shape& shape = body.result->shape();
  const Dim width = shape[shape.size() - 2];
  const int64_t most_pixels = 8, typical = typical_value(width);
  const int pixels = std::max<int64_t>(1, ceil_div(typical, ceil_div(typical, most_pixels)).constant());
  const int lanes = lanes_for(shape.back(), cpu.lanes(body.anchor->result()->dtype()));
  return {WindowSchedule{pixels, lanes}, product(part(shape, 0, -2)), 0};
}

/// The passes pack a product's operands to match. GraphIr that was written by hand may not.
void expect_matching_layouts(const Node& anchor) {
  const Value *input = anchor.operand(0), *weights = anchor.operands().back();
  const Unpack* packing = weights->made_by<Unpack>();
  const DType stored = (packing ? weights->operand(0) : weights)->dtype();
  const UnpackRows* rows = input->made_by<UnpackRows>();
  const bool is_widened = input->made_by<Widen>() && input->operand(0)->dtype() != DType::i8;
  if ((rows && rows->chunk.format != stored) || is_widened != (packing && packing->in_words))
    fail("{}: the operands of {} are packed in ways that do not match", anchor.source(), anchor.op().name());
}

}  // namespace

Schedule choose_schedule(const KernelBody& body, const Cpu& cpu) {
  const Node* anchor = body.anchor;
  if (!anchor) return body.scatter ? schedule_scatter(body, cpu) : schedule_map(body, cpu);
  if (anchor->as<Argsort>()) return schedule_sort(body, cpu);
  if (row_axes(anchor->op())) return schedule_rows(body, cpu);
  if (anchor->as<Attention>()) return schedule_attention(body, cpu);
  if (anchor->as<PackRows>()) return {RowPackSchedule{}, anchor->result()->shape()[0], 0};
  if (anchor->as<Matmul>() || anchor->as<Conv>()) expect_matching_layouts(*anchor);
  if (anchor->operand(0)->made_by<UnpackRows>()) return schedule_block_product(body, cpu);
  if (const Value* weights = anchor->operands().back();
      weights->made_by<Unpack>() && is_block(weights->operand(0)->dtype()))
    return schedule_decoded_product(body, cpu);
  if (const auto* pack = anchor->as<Pack>())
    return {PackSchedule{}, product(part(anchor->result()->shape(), 0, pack->batch_rank + 1)), 0};
  if (anchor->as<WinogradInput>() || anchor->as<WinogradFilter>() || anchor->as<WinogradOutput>()) {
    const Value* items = anchor->as<WinogradInput>() ? anchor->result() : anchor->operand(0);
    return {WinogradSchedule{cpu.lanes(items->dtype())}, items->shape()[0], 0};
  }
  const bool is_contraction = anchor->as<Matmul>() || anchor->operands().back()->made_by<Unpack>();
  return is_contraction ? schedule_contraction(body, cpu) : schedule_window(body, cpu);
}

}  // namespace kiln
