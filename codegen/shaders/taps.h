#pragma once

#include "kiln/codegen/body/expressions.h"
#include "kiln/ir/primitives/windows.h"

namespace kiln::emit {

/// The pixel of a window's input that one tap of one position of the result reads.
struct Tap {
  /// `result` indexes the result's pixel, and `tap` counts through the window in row-major order.
  Tap(const Window& window, const Shape& input, const Index& result, Expr tap)
      : index(result), is_inside(convert(1, DType::boolean)) {
    for (size_t axis = window.rank(); axis-- > 0;) {
      const auto [rest, within] = axis == 0 ? std::pair(tap, tap) : split_index(tap, window.size[axis]);
      tap = rest;
      Expr& at = index[axis + 1];
      at = at * window.strides[axis] + within * window.dilations[axis] - window.pad_before[axis];
      if (window.pad_before[axis] != 0 || window.pad_after[axis] != 0)
        is_inside = is_inside & in_range(at, input[axis + 1]);
    }
  }

  Index index;
  Expr is_inside;  // and not in the padding
};

}  // namespace kiln::emit
