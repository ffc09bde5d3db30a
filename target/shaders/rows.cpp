// The families in which a team works along a row.

#include "kiln/ir/primitives/rows.h"

#include <algorithm>

#include "kiln/ir/primitives/forest.h"
#include "kiln/ir/primitives/ordered.h"
#include "kiln/ir/primitives/suppress.h"
#include "kiln/target/cost_model.h"
#include "kiln/target/shaders/shaders.h"

namespace kiln {
namespace {

/// A warp's worth of neighbours in memory.
constexpr int coalesced = 32;
/// With fewer for each member, combining the team's totals takes longer than making them.
constexpr int64_t steps_of_a_member = 4;
/// The same for a row that is split between workgroups, which costs another launch.
constexpr int64_t fewest_steps_in_a_part = 16;

bool is_contiguous(const Loops& loops, const std::vector<IndexMap>& maps) {
  return !loops.empty() && count_strided(loops.back(), maps) == 0 &&
         std::ranges::any_of(maps, [&](const IndexMap& map) { return map.strides[loops.back().axis] == 1; });
}

TeamShape team_for(const RowShader& shader, bool interleaves_rows) {
  // A length that nothing bounds may be far longer than is typical.
  constexpr int64_t assumed_length = 1024;
  const Dim length = trip_count(shader.along), rows = trip_count(shader.rows);
  const int64_t steps =
      std::min(length.bounds().max, std::max(typical_value(length), assumed_length)) / shader.lanes;
  const int most_rows = lanes_for(rows, usual_invocations);
  // With few rows, the other members of the workgroup would be idle anyway.
  const int wanted = std::max(lanes_for(steps / steps_of_a_member, usual_invocations),
                              std::min(usual_invocations / most_rows, lanes_for(steps, usual_invocations)));
  if (!interleaves_rows) return {wanted, 1};
  const int size = std::min(wanted, usual_invocations / std::min(most_rows, coalesced));
  return {size, usual_invocations / size};
}

RowShader row_shader(const decltype(RowShader::op)& op, const KernelBody& body) {
  const Value* input = body.anchor->operand(0);
  const Ints& axes = *body.anchor->op().row_axes();
  const std::vector<IndexMap> reads = body.maps_under(input), maps = joined(reads, body.result_maps());
  RowShader shader{.op = op,
                   .rows = merge_loops(input->shape(), other_axes(axes, input->rank()), maps),
                   .along = merge_loops(input->shape(), axes, body.anchor->as<Reduce>() ? reads : maps),
                   .lanes = 1};
  const bool is_along = is_contiguous(shader.along, reads);
  if (is_along && !body.anchor->as<Accumulate>() && is_multiple(shader.along.back().extent, quad))
    shader.lanes = quad;
  shader.team = team_for(shader, !is_along && is_contiguous(shader.rows, reads));
  return shader;
}

Dim workgroups_for(const RowShader& shader, Dim parts = 1) {
  return ceil_div(trip_count(shader.rows), usual_invocations / shader.team.size) * parts;
}

GpuSchedule in_one_piece(const RowShader& shader) {
  return {{{shader, usual_invocations, {workgroups_for(shader)}}}};
}

/// Splits rows that are long and few. `other` is the stage that this adds, before or after.
GpuSchedule in_parts(const RowShader& shader, const KernelBody& body, RowShader::Stage other) {
  const int64_t shortest_part = fewest_steps_in_a_part * shader.team.size * shader.lanes,
                wanted = 4 * wanted_workgroups;
  const Dim parts = max(
      min(floor_div(trip_count(shader.along), shortest_part), floor_div(wanted, workgroups_for(shader))), 1);
  if (parts.bounds().max == 1) return in_one_piece(shader);
  const Dim is_split = reaches(parts, 2);
  const bool comes_after = other == RowShader::Stage::sum_of_parts;
  RowShader added = shader;
  added.stage = other;
  const Dim totals = min(trip_count(shader.rows) * parts, wanted * usual_invocations / shader.team.size);
  GpuSchedule schedule{
      {{added, usual_invocations, {is_split * workgroups_for(added, comes_after ? 1 : parts)}},
       {shader, usual_invocations, {workgroups_for(shader, parts)}}},
      is_split * totals * size_of(compute_type(body.anchor->result()->dtype())),
      parts};
  if (comes_after) std::ranges::reverse(schedule.shaders);
  return schedule;
}

}  // namespace

template <>
GpuSchedule shaders_for(const Reduce& anchor, const KernelBody& body, const Gpu& /*gpu*/) {
  return in_parts(row_shader(anchor, body), body, RowShader::Stage::sum_of_parts);
}

template <>
GpuSchedule shaders_for(const Accumulate& anchor, const KernelBody& body, const Gpu& /*gpu*/) {
  RowShader shader = row_shader(anchor, body);
  if (anchor.reduction != Reduction::product || !is_float(body.anchor->result()->dtype()))
    return in_parts(shader, body, RowShader::Stage::part_totals);
  // A product of some floats from the middle of a row may overflow where no running product does.
  shader.team = {};
  return in_one_piece(shader);
}

template <>
GpuSchedule shaders_for(const Softmax& anchor, const KernelBody& body, const Gpu& /*gpu*/) {
  return in_one_piece(row_shader(anchor, body));
}

template <>
GpuSchedule shaders_for(const Normalize& anchor, const KernelBody& body, const Gpu& /*gpu*/) {
  return in_one_piece(row_shader(anchor, body));
}

template <>
GpuSchedule shaders_for(const Forest& /*anchor*/, const KernelBody& body, const Gpu& /*gpu*/) {
  const Shape& result = body.anchor->result()->shape();
  const ForestShader shader{{lanes_for(body.anchor->operand(3)->shape()[1], coalesced)},
                            static_cast<int>(std::min<int64_t>(result[2].constant(), 4 * quad))};
  return {{spread(shader, result[0] * result[1] * ceil_div(result[2], shader.lanes) * shader.team.size)}};
}

template <>
GpuSchedule shaders_for(const Suppress& /*anchor*/, const KernelBody& body, const Gpu& /*gpu*/) {
  const TensorType& result = body.anchor->result()->type();
  return {{{SuppressionShader{}, usual_invocations, {result.shape[0]}}},
          result.elements() * size_of(DType::i32)};
}

}  // namespace kiln
