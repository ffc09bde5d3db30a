#pragma once

#include <functional>

#include "kiln/codegen/math/functions.h"
#include "kiln/ir/primitives/rows.h"
#include "kiln/target/cpu.h"

namespace kiln::emit {

using Combine = std::function<Expr(Expr total, Expr next)>;

inline Combine combining(Reduction reduction) {
  return [reduction](Expr total, Expr next) { return compute(combiner(reduction), {total, next}); };
}

inline Expr identity_of(Reduction reduction, DType dtype, int lanes) {
  return with_wide_type(dtype, [&]<class T>(T) {
    return filled(compute_type(dtype), lanes, kiln::identity_of(reduction, dtype).values<T>()[0]);
  });
}

}  // namespace kiln::emit
