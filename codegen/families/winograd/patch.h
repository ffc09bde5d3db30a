#pragma once

#include "kiln/codegen/families/kernel.h"
#include "kiln/ir/primitives/winograd.h"

namespace kiln::emit {

/// Applies one of Winograd's transforms to a patch's columns and then to its rows, in registers.
void transform_patch(Matrix WinogradTransforms::* which, const Ints& tile, DType dtype,
                     const std::function<Expr(int64_t y, int64_t x)>& read,
                     const std::function<void(int64_t y, int64_t x, Expr)>& write);

}  // namespace kiln::emit
