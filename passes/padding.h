#pragma once

#include "kiln/ir/builder.h"
#include "kiln/ir/primitives/movement.h"
#include "kiln/ir/primitives/windows.h"

namespace kiln {

/// The `pad` that writes out a window's padding.
inline Pad padding_of(const Window& window) {
  const auto on_all_axes = [](const Shape& spatial) { return joined(joined({0}, spatial), {0}); };
  return {on_all_axes(window.pad_before), on_all_axes(window.pad_after)};
}

inline Value* with_zeros_after(const Builder& build, Value* x, int64_t axis, Dim count) {
  if (count == 0) return x;
  Pad pad{Shape(x->rank()), Shape(x->rank())};
  pad.after[axis] = count;
  return build.add(pad, {x, build.filled({x->dtype(), {}}, 0)});
}

}  // namespace kiln
