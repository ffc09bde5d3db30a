#include <algorithm>

#include "kiln/target/families/families.h"

namespace kiln {

KernelSchedule schedule_scatter(const KernelBody& body, const Cpu& cpu) {
  const IndexMap& target = body.store;
  const std::vector<IndexMap> index_maps = body.maps_under(body.scatter->operand(1));
  const std::vector<IndexMap> maps = joined(index_maps, body.result_maps());
  Ints meeting = first_axes(std::ssize(target.shape));
  std::erase_if(meeting, [&](int64_t axis) { return target.strides[axis] != 0; });
  ScatterSchedule scatter{
      .apart = merge_loops(target.shape, other_axes(meeting, std::ssize(target.shape)), maps),
      .in_order = merge_loops(target.shape, meeting, maps),
      .lanes = 1,
      .chunk = 256,
      .together = 1};
  if (!scatter.apart.empty() && target.strides[scatter.apart.back().axis] == 1) {
    scatter.inner = take_innermost(scatter.apart);
    const auto is_uniform = [&](const IndexMap& map) { return map.strides[scatter.inner.axis] == 0; };
    if (std::ranges::all_of(index_maps, is_uniform) && !is_block(body.result->dtype()))
      scatter.lanes = lanes_for(scatter.inner.extent, cpu.lanes(DType::f32));
  }
  // One wide row would keep all threads but one idle. Narrower pieces than this read memory too slowly.
  constexpr int64_t narrowest_chunk = 128;
  if (scatter.apart.empty()) scatter.chunk = narrowest_chunk;
  if (count_strided(scatter.inner, body.maps_under(body.result)) > 0)
    scatter.together = cache_line_bytes / size_of(compute_type(body.result->dtype()));
  scatter.together = std::max<int64_t>(scatter.together, 1);
  return {
      scatter,
      ceil_div(trip_count(scatter.apart), scatter.together) * ceil_div(scatter.inner.extent, scatter.chunk),
      0};
}

}  // namespace kiln
