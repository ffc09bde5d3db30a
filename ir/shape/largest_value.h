#pragma once

#include "kiln/ir/shape/dim.h"

namespace kiln {

/// A bound on `dim` that is tighter than `bounds().max` where a number is divided by a symbol, as in
/// `floordiv(1024, n) * n`. Such a quotient falls as the rest grows, so it is bounded case by case.
int64_t largest_value(Dim dim);

}  // namespace kiln
