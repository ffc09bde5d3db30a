// What the families of attention share, on every target.
#pragma once

#include <cmath>

#include "kiln/codegen/math/functions.h"
#include "kiln/ir/primitives/products.h"

namespace kiln::emit {

/// The scale as two factors. The queries take a power of two, which rounds nothing, so equal products give
/// equal scores. The products take a factor of at least 1, so they overflow only where the scores do.
struct ScoreScale {
  explicit ScoreScale(double scale)
      : of_queries(std::isnormal(scale) ? std::ldexp(1.0, std::min(std::ilogb(scale), 0)) : 1),
        of_products(scale / of_queries) {}

  Expr applied_to(Expr products) const { return of_products == 1 ? products : products * of_products; }

  double of_queries, of_products;
};

/// What to take from scores before `exp`. While every key is masked, any finite shift gives weights of zero.
inline Expr shift_for(Expr largest) { return select(equal(largest, -HUGE_VAL), 0, largest); }

/// The factor that makes sums which are relative to an earlier maximum relative to the present one.
inline Expr correction_for(Expr earlier, Expr largest) {
  return exp_of_nonpositive(earlier - shift_for(largest));
}

/// Whether a query whose weights have this total gives zeros.
inline Expr gives_zeros(const Attention& op, Expr total, Dim keys) {
  switch (op.undefined_rows) {
    case UndefinedRows::zero: return ~(total > 0);
    case UndefinedRows::zero_if_masked: return equal(total, 0);
    case UndefinedRows::nan: return equal(keys, 0);
  }
  __builtin_unreachable();
}

}  // namespace kiln::emit
