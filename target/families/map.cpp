#include <algorithm>

#include "kiln/ir/primitives/movement.h"
#include "kiln/target/families/families.h"

namespace kiln {
namespace {

constexpr int fewest_lanes = 4;

/// The outer loop along which all of the transposed views are contiguous, if it pays to transpose them in
/// squares.
Loops::const_iterator loop_across(const KernelBody& body, const Loops& outer, const Loop& inner, int lanes) {
  constexpr size_t most_views = 4;
  const std::vector<const Value*> views = transposed_views(body, inner);
  if (views.empty() || views.size() > most_views || lanes < fewest_lanes) return outer.end();
  return std::ranges::find_if(outer, [&](const Loop& loop) {
    return !provably_at_most(loop.extent, lanes / 2) && std::ranges::all_of(views, [&](const Value* view) {
      return view->made_by<View>()->map.strides[loop.axis] == 1;
    });
  });
}

}  // namespace

KernelSchedule schedule_map(const KernelBody& body, const Cpu& cpu) {
  const std::vector<IndexMap> maps = body.result_maps();
  const Shape& shape = body.result->shape();
  MapSchedule s{.outer = merge_loops(shape, first_axes(std::ssize(shape)), maps), .block_rows = 1};
  // A few channels, as an image has, would leave most lanes idle and gather the others.
  if (const size_t loops = s.outer.size();
      loops > 1 && provably_at_most(s.outer.back().extent, fewest_lanes) &&
      count_strided(s.outer.back(), maps) > 0 && count_strided(s.outer[loops - 2], maps) == 1 &&
      !provably_at_most(s.outer[loops - 2].extent, fewest_lanes))
    std::swap(s.outer.back(), s.outer[loops - 2]);
  s.inner = take_innermost(s.outer);
  s.lanes = is_block(body.result->dtype()) ? 1 : lanes_for(s.inner.extent, cpu.lanes(DType::f32));
  s.chunk_varies_slowest = count_strided(s.inner, maps) > 0;
  s.chunk = s.chunk_varies_slowest ? 128 : 1024;
  if (const auto across = loop_across(body, s.outer, s.inner, s.lanes); across != s.outer.end()) {
    s.across = *across;
    s.outer.erase(across);
    s.block_rows = cache_line_bytes / size_of(DType::f32);
    s.chunk_varies_slowest = false;
  }
  return {s,
          trip_count(s.outer) * ceil_div(s.inner.extent, s.chunk) * ceil_div(s.across.extent, s.block_rows),
          0};
}

}  // namespace kiln
