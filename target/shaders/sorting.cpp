// Sorts, and scatters, which sort their indices.

#include <algorithm>

#include "kiln/ir/primitives/ordered.h"
#include "kiln/ir/primitives/rows.h"
#include "kiln/target/shaders/shaders.h"

namespace kiln {
namespace {

/// One invocation goes through a list of indices of this length faster than two more launches would.
constexpr int64_t longest_unsorted_list = 32;

Sorting sorting_of(Dim rows, Dim length, DType key) {
  Sorting sorting{rows, length, key, lanes_for(length, usual_invocations), 0};
  const int64_t longest =
      std::min(length.bounds().max, exec_format::largest_gpu_tensor / size_of(DType::u64));
  while (int64_t{sorting.run} << sorting.merges < longest) ++sorting.merges;
  return sorting;
}

/// `family_at` gives the shader of each stage. The last has `results` invocations.
GpuSchedule sorting_shaders(const Sorting& sorting, Dim results,
                            const std::function<ShaderSchedule::Family(SortShader)>& family_at) {
  using enum SortShader::Stage;
  const Dim keys = sorting.rows * sorting.length;
  GpuSchedule schedule{{spread(family_at({sorting, runs}),
                               sorting.rows * ceil_div(sorting.length, sorting.run) * sorting.run)},
                       keys * (size_of(sorting.key) + size_of(DType::i32)) * 2};
  if (sorting.merges > 0) {
    ShaderSchedule& merging =
        schedule.shaders.emplace_back(ShaderSchedule{family_at({sorting, merge}), usual_invocations});
    for (int round = 0; round < sorting.merges; ++round)
      merging.workgroups.push_back(reaches(sorting.length, (int64_t{sorting.run} << round) + 1) *
                                   ceil_div(keys, usual_invocations));
  }
  schedule.shaders.push_back(spread(family_at({sorting, result}), results));
  return schedule;
}

}  // namespace

template <>
GpuSchedule shaders_for(const Argsort& anchor, const KernelBody& body, const Gpu& /*gpu*/) {
  const TensorType& input = body.anchor->operand(0)->type();
  const Dim rows = product(pick(input.shape, other_axes(anchor.axes, input.rank())));
  const Sorting sorting =
      sorting_of(rows, input.shape[anchor.axes[0]], size_of(input.dtype) == 8 ? DType::u64 : DType::u32);
  return sorting_shaders(sorting, rows * anchor.count, [](SortShader shader) { return shader; });
}

GpuSchedule scatter_shaders(const KernelBody& body) {
  const IndexMap& target = body.store;
  const std::vector<IndexMap> index_maps = body.maps_under(body.scatter->operand(1));
  const std::vector<IndexMap> maps = joined(index_maps, body.result_maps());
  Ints lists, in_order, across;
  for (int64_t axis = 0; axis < std::ssize(target.shape); ++axis) {
    const bool is_shared =
        std::ranges::all_of(index_maps, [&](const IndexMap& map) { return map.strides[axis] == 0; });
    (target.strides[axis] == 0 ? in_order : is_shared ? across : lists).push_back(axis);
  }
  ScatterShader shader{merge_loops(target.shape, lists, maps), merge_loops(target.shape, in_order, maps),
                       merge_loops(target.shape, across, maps)};
  const Dim length = trip_count(shader.in_order),
            apart = trip_count(shader.lists) * trip_count(shader.across);
  if (provably_at_most(length, longest_unsorted_list)) return {{spread(shader, apart)}};
  return sorting_shaders(sorting_of(trip_count(shader.lists), length, DType::u32), apart * length,
                         [&](SortShader sort) {
                           shader.sort = sort;
                           return shader;
                         });
}

}  // namespace kiln
