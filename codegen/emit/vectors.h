#pragma once

#include <functional>

#include "kiln/codegen/emit/expr.h"

namespace kiln::emit {

/// Combines a vector's lanes, a power of two of them, as a tree. Lane `i` goes into lane `i % kept`.
Expr reduce_lanes(Expr vector, const std::function<Expr(Expr, Expr)>& combine, int kept = 1);

/// Combines the lanes whose numbers differ only in the bits from `least` up to, but without, `beyond`. Each
/// of them gets the result.
Expr combine_neighbours(Expr vector, const std::function<Expr(Expr, Expr)>& combine, int least, int beyond);

/// `count` lanes, from `first` on.
Expr some_lanes(Expr vector, int first, int count);
/// The lanes of `a` and then those of `b`, which has as many.
Expr concatenate(Expr a, Expr b);

/// Transposes a square of vectors.
Exprs transpose(Exprs rows);

/// The first lane where `condition` holds, given that there is one.
Expr first_where(Expr condition, Expr values);

}  // namespace kiln::emit
