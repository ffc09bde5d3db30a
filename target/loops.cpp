#include "kiln/target/loops.h"

#include <algorithm>
#include <bit>

#include "kiln/ir/primitives/movement.h"

namespace kiln {

Loops merge_loops(const Shape& shape, const Ints& axes, const std::vector<IndexMap>& maps) {
  Loops loops;
  for (const int64_t axis : axes) {
    if (shape[axis] == 1) continue;
    const auto runs_on = [&](const IndexMap& map) {
      return map.strides[loops.back().axis] == map.strides[axis] * shape[axis];
    };
    if (!loops.empty() && std::ranges::all_of(maps, runs_on))
      loops.back() = {axis, loops.back().extent * shape[axis]};
    else
      loops.push_back({axis, shape[axis]});
  }
  return loops;
}

Dim trip_count(const Loops& loops) {
  Dim count = 1;
  for (const Loop& loop : loops) count *= loop.extent;
  return count;
}

Loop take_innermost(Loops& loops) {
  if (loops.empty()) return {};
  const Loop innermost = loops.back();
  loops.pop_back();
  return innermost;
}

int count_strided(const Loop& loop, const std::vector<IndexMap>& maps) {
  if (loop.axis < 0) return 0;
  return std::ranges::count_if(
      maps, [&](const IndexMap& map) { return map.strides[loop.axis] != 0 && map.strides[loop.axis] != 1; });
}

std::vector<const Value*> transposed_views(const KernelBody& body, const Loop& inner) {
  std::vector<const Value*> views;
  for (const Node* node : body.graph.nodes())
    if (const auto* view = node->as<View>(); view && !node->operand(0)->producer() &&
                                             size_of(node->result()->dtype()) == 4 &&
                                             count_strided(inner, {view->map}) > 0)
      views.push_back(node->result());
  return views;
}

int lanes_for(Dim extent, int most) {
  return std::bit_ceil<uint64_t>(std::clamp<int64_t>(extent.bounds().max, 1, most));
}

}  // namespace kiln
