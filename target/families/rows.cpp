#include <algorithm>

#include "kiln/ir/primitives/movement.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/families/families.h"

namespace kiln {
namespace {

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

/// A cache line of f32. Where work items are plenty, more lanes share the cost of finding each element.
int lanes_across_rows(const RowSchedule& rows) {
  constexpr int usual = 16, wide = 64, plenty = 64;
  const Dim extent = rows.vector_loop.extent;
  const bool is_wide = std::holds_alternative<Reduce>(rows.op) && floor_div(extent, wide) * wide == extent &&
                       typical_value(trip_count(rows.kept) * extent) >= int64_t{plenty} * wide;
  return is_wide ? wide : usual;
}

/// A group norm with its channels last has only a few numbers of a row side by side, and then those of the
/// next. A vector takes several such groups.
void spread_over_short_groups(RowSchedule& rows, const std::vector<IndexMap>& maps) {
  if (rows.kept.empty() || rows.reduced.size() < 2) return;
  const Loop groups = rows.kept.back(), group = rows.reduced.back();
  const auto runs_on = [&](const IndexMap& map) {
    return map.strides[groups.axis] == map.strides[group.axis] * group.extent;
  };
  if ((group.extent != 2 && group.extent != 4 && group.extent != 8) || !std::ranges::all_of(maps, runs_on) ||
      count_strided(group, maps) > 0 || count_strided(rows.reduced.end()[-2], maps) == 0)
    return;
  rows.lanes_of_a_row = static_cast<int>(group.extent.constant());
  rows.kept.back() = {group.axis, groups.extent * group.extent};
  rows.reduced.pop_back();
}

KernelSchedule schedule_rows(const RowSchedule::RowOp& op, const KernelBody& body, const Cpu& cpu) {
  const Value* input = body.anchor->operand(0);
  const Ints& axes = *body.anchor->op().row_axes();
  const std::vector<IndexMap> reads = body.maps_under(input), maps = joined(reads, body.result_maps());
  RowSchedule rows{.op = op,
                   .kept = merge_loops(input->shape(), other_axes(axes, input->rank()), maps),
                   .reduced = merge_loops(input->shape(), axes, maps)};
  if (body.anchor->as<Normalize>()) spread_over_short_groups(rows, maps);
  const auto scattered_reads = [&](const Loop& loop) {
    return count_strided(loop, reads) + body.gathers_along(input, loop.axis);
  };
  rows.across_rows = !rows.kept.empty() && !body.rounding &&
                     (rows.reduced.empty() || rows.lanes_of_a_row > 1 ||
                      scattered_reads(rows.kept.back()) < scattered_reads(rows.reduced.back()));
  const Dim length = trip_count(rows.reduced);
  rows.vector_loop = take_innermost(rows.across_rows ? rows.kept : rows.reduced);
  rows.lanes = lanes_for(rows.vector_loop.extent,
                         rows.across_rows ? lanes_across_rows(rows) : lanes_along_row(*body.anchor, cpu));
  rows.keeps_row = body.anchor->as<Softmax>() || (body.anchor->as<Normalize>() && !input->made_by<View>());

  const Dim items =
      trip_count(rows.kept) * (rows.across_rows ? ceil_div(rows.vector_loop.extent, rows.lanes) : 1);
  const Dim kept_elements = rows.across_rows ? length * rows.lanes : length + rows.lanes;
  return {rows, items,
          max(rows.keeps_row ? kept_elements * size_of(compute_type(input->dtype())) : 0,
              rounding_scratch(body, 1))};
}

}  // namespace

template <>
KernelSchedule schedule_anchor(const Reduce& op, const KernelBody& body, const Cpu& cpu) {
  return schedule_rows(op, body, cpu);
}

template <>
KernelSchedule schedule_anchor(const Accumulate& op, const KernelBody& body, const Cpu& cpu) {
  return schedule_rows(op, body, cpu);
}

template <>
KernelSchedule schedule_anchor(const Softmax& op, const KernelBody& body, const Cpu& cpu) {
  return schedule_rows(op, body, cpu);
}

template <>
KernelSchedule schedule_anchor(const Normalize& op, const KernelBody& body, const Cpu& cpu) {
  return schedule_rows(op, body, cpu);
}

}  // namespace kiln
