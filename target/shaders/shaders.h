// What the functions that choose each GPU family's schedule have in common. No GPU was at hand to tune their
// numbers, which follow from the sizes of desktop and server GPUs.
#pragma once

#include "kiln/exec_format/shader_abi.h"
#include "kiln/ir/primitives/windows.h"
#include "kiln/target/gpu_schedule.h"

namespace kiln {

/// Each anchor specialises this, or Kiln does not link.
template <Anchor P>
GpuSchedule shaders_for(const P& anchor, const KernelBody& body, const Gpu& gpu);
/// The two families that have no anchor.
GpuSchedule map_shaders(const KernelBody& body);
GpuSchedule scatter_shaders(const KernelBody& body);
/// For a `pool`, or a `conv` of which each channel is a group.
GpuSchedule window_shaders(const KernelBody& body);

/// A workgroup must be whole subgroups, and the widest have this many invocations.
inline constexpr int fewest_invocations = 128;
inline constexpr int usual_invocations = exec_format::most_invocations;
/// About one for each processor of a large GPU. With fewer, long sums are split between workgroups.
inline constexpr int64_t wanted_workgroups = 128;

/// 1 where `size` is at least `least`, and otherwise 0.
inline Dim reaches(Dim size, Dim least) { return min(max(size - least + 1, 0), 1); }

/// A shader whose `count` invocations have nothing to do with each other.
inline ShaderSchedule spread(ShaderSchedule::Family family, Dim count) {
  return {std::move(family), usual_invocations, {ceil_div(count, usual_invocations)}};
}

}  // namespace kiln
