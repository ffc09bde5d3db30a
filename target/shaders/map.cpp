// The families in which an invocation computes a few elements by itself.

#include <algorithm>

#include "kiln/ir/primitives/fourier.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/packing.h"
#include "kiln/ir/primitives/round_blocks.h"
#include "kiln/ir/primitives/row_packing.h"
#include "kiln/target/shaders/shaders.h"

namespace kiln {
namespace {

/// The outer loop along which all of the transposed views are contiguous, if squares would be mostly full.
Loops::const_iterator loop_across(const KernelBody& body, const Loops& outer, const Loop& inner) {
  constexpr size_t most_views = 4;
  constexpr int64_t shortest = TransposingShader::side / 2;
  const std::vector<const Value*> views = transposed_views(body, inner);
  if (views.empty() || views.size() > most_views || inner.extent.bounds().max < shortest) return outer.end();
  return std::ranges::find_if(outer, [&](const Loop& loop) {
    return loop.extent.bounds().max >= shortest && std::ranges::all_of(views, [&](const Value* view) {
             return view->made_by<View>()->map.strides[loop.axis] == 1;
           });
  });
}

}  // namespace

GpuSchedule map_shaders(const KernelBody& body) {
  const Shape& shape = body.result->shape();
  Loops outer = merge_loops(shape, first_axes(std::ssize(shape)), body.result_maps());
  const Loop inner = take_innermost(outer);
  if (const auto found = loop_across(body, outer, inner); found != outer.end()) {
    const Loop across = *found;
    outer.erase(found);
    constexpr int side = TransposingShader::side;
    const Dim squares = trip_count(outer) * ceil_div(across.extent, side) * ceil_div(inner.extent, side);
    return {{{TransposingShader{outer, inner, across}, usual_invocations, {squares}}}};
  }
  const int lanes = is_block(body.result->dtype()) || inner.extent.bounds().max < quad ? 1 : quad;
  return {{spread(MapShader{outer, inner, lanes}, trip_count(outer) * ceil_div(inner.extent, lanes))}};
}

GpuSchedule window_shaders(const KernelBody& body) {
  const Shape& shape = body.anchor->result()->shape();
  const int lanes = is_multiple(shape.back(), quad) ? quad : 1;
  return {{spread(WindowShader{lanes}, product(part(shape, 0, -1)) * floor_div(shape.back(), lanes))}};
}

template <>
GpuSchedule shaders_for(const Pool& /*anchor*/, const KernelBody& body, const Gpu& /*gpu*/) {
  return window_shaders(body);
}

template <>
GpuSchedule shaders_for(const Pack& /*anchor*/, const KernelBody& body, const Gpu& /*gpu*/) {
  return {{spread(PackShader{}, body.anchor->result()->type().elements())}};
}

template <>
GpuSchedule shaders_for(const PackRows& /*anchor*/, const KernelBody& body, const Gpu& /*gpu*/) {
  return {
      {spread(RowPackShader{}, floor_div(body.anchor->operand(0)->type().elements(), RowChunk::numbers))}};
}

template <>
GpuSchedule shaders_for(const RoundBlocks& /*anchor*/, const KernelBody& body, const Gpu& /*gpu*/) {
  return {{spread(RowPackShader{}, body.anchor->result()->type().elements())}};
}

template <>
GpuSchedule shaders_for(const Fourier& /*anchor*/, const KernelBody& body, const Gpu& /*gpu*/) {
  const TensorType& signals = body.anchor->operand(0)->type();
  const Shape points = part(signals.shape, 0, -1);
  const int stages = std::max(static_cast<int>(Fourier::radices_of(points.back().constant())->size()), 1);
  const Dim spectrum_bytes = product(points) * 2 * size_of(signals.dtype);
  GpuSchedule schedule{.scratch_bytes = spectrum_bytes * std::min(stages - 1, 2)};
  for (int stage = 0; stage < stages; ++stage)
    schedule.shaders.push_back(spread(FourierShader{stage}, product(points)));
  return schedule;
}

}  // namespace kiln
