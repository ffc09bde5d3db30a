#pragma once

#include <cstdint>

namespace kiln {

/// How a primitive becomes code. Fusion, the schedules and the lowering all go by this.
enum class OpKind : uint8_t {
  // A kernel computes these for one position at a time, wherever it needs them.
  pointwise,  // arithmetic on the operands' elements at that position
  view,       // rearranges elements, and becomes part of an index map
  element,    // has some other rule for one position
  table,      // a kernel reads it through an index map, as it does an input
  unpacking,  // is never computed: the anchor that uses it reads the packed operand as it is

  // A kernel is built around one of these, its anchor. Each has a schedule, and none can fail.
  row_anchor,      // works along its `axes`, on operands that are computed as it reads them
  packing_anchor,  // also computes its operand as it reads it, and nothing is fused after it
  strided_anchor,  // reads its operands many times, so they lie in memory

  store,  // ends a kernel, and says where its result goes

  // The loader runs these.
  step,
  control_flow,

  placed,     // needs no code, only the place that the plan gives it
  transient,  // a pass replaces it before the plan is made
};

/// Whether a kernel can compute it for one position, wherever that is needed.
constexpr bool is_inlinable(OpKind kind) {
  using enum OpKind;
  return kind == pointwise || kind == view || kind == element || kind == table || kind == unpacking;
}

constexpr bool is_anchor(OpKind kind) {
  using enum OpKind;
  return kind == row_anchor || kind == packing_anchor || kind == strided_anchor;
}

/// Whether fusion puts it in a kernel.
constexpr bool is_fusible(OpKind kind) {
  return is_inlinable(kind) || is_anchor(kind) || kind == OpKind::store;
}

}  // namespace kiln
